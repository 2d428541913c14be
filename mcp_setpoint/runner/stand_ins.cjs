// Yarn stops at a settings file that it may not read. Node loads this first, so that it reads the stand-in instead.
const fs = require("fs");

const standIns = new Map(Object.entries(JSON.parse(process.env.SETPOINT_STAND_INS || "{}")));
for (const name of ["readFile", "readFileSync"]) {
  fs[name] = new Proxy(fs[name], {
    apply: (read, self, [path, ...rest]) => read.call(self, standIns.get(path) || path, ...rest),
  });
}
