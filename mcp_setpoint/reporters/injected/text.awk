# Turns the output of `go test -json` back into text. Unless the style is verbose, a test shows only if it fails.

function field(name) {
  if (!match($0, "\"" name "\":\"([^\"\\\\]|\\\\.)*\"")) return ""
  return substr($0, RSTART + length(name) + 4, RLENGTH - length(name) - 5)
}

function unescaped(text,    plain, at, code) {
  while ((at = index(text, "\\"))) {
    code = substr(text, at + 1, substr(text, at + 1, 1) == "u" ? 5 : 1)
    plain = plain substr(text, 1, at - 1) (code in ESCAPES ? ESCAPES[code] : "\\" code)
    text = substr(text, at + 1 + length(code))
  }
  return plain text
}

BEGIN {
  ESCAPES["n"] = "\n"; ESCAPES["t"] = "\t"; ESCAPES["r"] = "\r"; ESCAPES["\""] = "\""; ESCAPES["\\"] = "\\"
  ESCAPES["u003c"] = "<"; ESCAPES["u003e"] = ">"; ESCAPES["u0026"] = "&"; ESCAPES["u001b"] = "\033"
}

!/^\{"/ { print; fflush(); next }

{
  action = field("Action"); package = field("Package"); test = field("Test"); text = unescaped(field("Output"))
  key = package " " test
  if (style == "verbose" || (test == "" && text != "PASS\n")) {
    if (text ~ /^FAIL\t/) show_unfinished(package " ")
    printf "%s", text
  } else if (action == "fail") {
    printf "%s", held[key]
  } else if (text ~ /^ *--- FAIL/) {
    held[key] = text held[key]
  } else if (test != "" && text !~ /^=== /) {
    held[key] = held[key] text
  }
  if (action ~ /^(pass|fail|skip)$/) delete held[key]
  fflush()
}

function show_unfinished(prefix,    each) {
  for (each in held) if (index(each, prefix) == 1 || prefix == "") { printf "%s", held[each]; held[each] = "" }
}

END { show_unfinished("") }
