// Written by `mcp-setpoint connect opencode`, which overwrites it. Every decision is the hook's.
import { execFile } from "node:child_process";

const HOOK = [];
const TIMEOUT_MS = 30000;
const STOP_TIMEOUT_MS = 600000;
const TOAST_MS = 20000; // time to read five lines
const DIALOGS = ["question", "plan_exit"];

function ask(payload, timeout = TIMEOUT_MS) {
  return new Promise((resolve, reject) => {
    const hook = execFile(HOOK[0], HOOK.slice(1), { timeout }, (error, stdout) =>
      error ? reject(new Error(`The mcp-setpoint hook failed; run \`mcp-setpoint doctor\`. ${error.message}`)) : resolve(stdout),
    );
    hook.stdin.on("error", () => {}); // a hook that died is reported above
    hook.stdin.end(JSON.stringify(payload));
  }).then((stdout) => JSON.parse(stdout || "{}"));
}

export const Setpoint = async ({ client, directory: cwd }) => {
  const parents = new Map();
  const turns = new Map(); // by session: the briefing, and the agent and model that the user chose
  const lastMessages = new Map(); // by session
  const brokenOff = new Set();

  // A subagent works in its parent's conversation.
  async function conversationOf(id) {
    if (!parents.has(id)) {
      const session = await client.session.get({ path: { id } }).catch(() => null);
      if (session?.data) parents.set(id, session.data.parentID);
    }
    return parents.get(id) ? conversationOf(parents.get(id)) : id;
  }

  async function aboutTool(input, output) {
    const sessionID = await conversationOf(input.sessionID);
    const agent_id = sessionID === input.sessionID ? undefined : input.sessionID;
    return { input: { ...input, sessionID }, output, agent_id };
  }

  // A broken hook never blocks a prompt or traps a stop.
  async function consult(payload, timeout) {
    const reply = await ask({ ...payload, cwd }, timeout).catch((error) => ({ systemMessage: error.message }));
    if (reply.systemMessage) {
      client.tui.showToast({ body: { message: reply.systemMessage, variant: "warning", duration: TOAST_MS } }).catch(() => {});
    }
    return reply;
  }

  async function onIdle(event, id) {
    if (brokenOff.has(id) || (await conversationOf(id)) !== id) return;
    const reply = await consult({ event, last_assistant_message: lastMessages.get(id) }, STOP_TIMEOUT_MS);
    if (reply.decision !== "block") return;
    const { agent, model } = turns.get(id) ?? {};
    const parts = [{ type: "text", text: reply.reason }];
    await client.session.promptAsync({ path: { id }, body: { agent, model, parts } });
  }

  return {
    "chat.message": async (input, output) => {
      const id = input.sessionID;
      brokenOff.delete(id);
      lastMessages.delete(id);
      if ((await conversationOf(id)) !== id) return; // an agent wrote this prompt
      const reply = await consult({ input, output });
      const briefing = reply.hookSpecificOutput?.additionalContext ?? turns.get(id)?.briefing;
      turns.set(id, { briefing, agent: output.message?.agent, model: output.message?.model });
    },

    "experimental.chat.system.transform": async ({ sessionID }, output) => {
      const briefing = sessionID && turns.get(await conversationOf(sessionID))?.briefing;
      if (briefing) output.system.push(briefing);
    },

    "tool.execute.before": async (input, output) => {
      const reply = await ask({ ...(await aboutTool(input, output)), cwd });
      if (reply.decision === "block") throw new Error(reply.reason);
    },

    "tool.execute.after": async (input, output) => {
      if (!DIALOGS.includes(input.tool)) return;
      const about = await aboutTool(input, output);
      const reply = await consult({ hook: "tool.execute.after", ...about });
      const briefing = reply.hookSpecificOutput?.additionalContext;
      const id = about.input.sessionID;
      if (briefing) turns.set(id, { ...turns.get(id), briefing });
      if (input.tool === "plan_exit") turns.set(id, { ...turns.get(id), agent: "build" }); // as OpenCode now switches
    },

    "experimental.text.complete": async ({ sessionID }, { text }) => {
      lastMessages.set(sessionID, text);
    },

    event: async ({ event }) => {
      const { info, sessionID } = event.properties ?? {};
      if (event.type === "session.created") parents.set(info.id, info.parentID);
      if (event.type === "session.error") brokenOff.add(sessionID); // by the user, or by a fault
      if (event.type === "session.idle") await onIdle(event, sessionID);
    },
  };
};
