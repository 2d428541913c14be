// Written by `mcp-setpoint connect opencode`, which overwrites it. Every decision is the hook's.
import { execFile } from "node:child_process";

const HOOK = [];
const TIMEOUT_MS = 30000;

function ask(payload) {
  return new Promise((resolve, reject) => {
    const hook = execFile(HOOK[0], HOOK.slice(1), { timeout: TIMEOUT_MS }, (error, stdout) =>
      error ? reject(new Error(`The mcp-setpoint hook failed; run \`mcp-setpoint doctor\`. ${error.message}`)) : resolve(stdout),
    );
    hook.stdin.on("error", () => {}); // a hook that died is reported above
    hook.stdin.end(JSON.stringify(payload));
  }).then((stdout) => JSON.parse(stdout || "{}"));
}

export const Setpoint = async ({ client, directory: cwd }) => {
  const parents = new Map();
  const turns = new Map(); // by session: the briefing, and the agent and model that the user chose
  const brokenOff = new Set();

  // A subagent works in its parent's conversation.
  async function conversationOf(id) {
    if (!parents.has(id)) {
      const session = await client.session.get({ path: { id } }).catch(() => null);
      if (session?.data) parents.set(id, session.data.parentID);
    }
    return parents.get(id) ? conversationOf(parents.get(id)) : id;
  }

  // A broken hook never blocks a prompt or traps a stop.
  async function consult(payload) {
    const reply = await ask({ ...payload, cwd }).catch((error) => ({ systemMessage: error.message }));
    if (reply.systemMessage) {
      client.tui.showToast({ body: { message: reply.systemMessage, variant: "warning" } }).catch(() => {});
    }
    return reply;
  }

  async function onIdle(event, id) {
    if (brokenOff.has(id) || (await conversationOf(id)) !== id) return;
    const reply = await consult({ event });
    if (reply.decision !== "block") return;
    const { agent, model } = turns.get(id) ?? {};
    const parts = [{ type: "text", text: reply.reason }];
    await client.session.promptAsync({ path: { id }, body: { agent, model, parts } });
  }

  return {
    "chat.message": async (input, output) => {
      const id = input.sessionID;
      brokenOff.delete(id);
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
      const reply = await ask({ input: { ...input, sessionID: await conversationOf(input.sessionID) }, output, cwd });
      if (reply.decision === "block") throw new Error(reply.reason);
    },

    event: async ({ event }) => {
      const { info, sessionID } = event.properties ?? {};
      if (event.type === "session.created") parents.set(info.id, info.parentID);
      if (event.type === "session.error") brokenOff.add(sessionID); // by the user, or by a fault
      if (event.type === "session.idle") await onIdle(event, sessionID);
    },
  };
};
