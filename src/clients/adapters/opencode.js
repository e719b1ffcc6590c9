// Written by `countersign init`, and removed by `countersign uninstall`.
import { spawnSync } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";

const BINARY = "countersign-binary";
const PASSED_ON = ["permission.asked", "question.asked", "session.error", "session.compacted"];

const hasSharedDirectory = (path) =>
  existsSync(join(path, ".countersign")) || (dirname(path) !== path && hasSharedDirectory(dirname(path)));
const isGuarded = (directory) => existsSync(directory) && hasSharedDirectory(realpathSync(directory));

export const Countersign = async ({ directory }) => {
  const briefings = new Map();
  const parents = new Map();
  const busy = new Set();

  // A subagent's events count for the session that started it.
  const whose = (id) => (parents.has(id) ? { session_id: parents.get(id), agent_id: id } : { session_id: id });
  const send = (id, event) =>
    spawnSync(BINARY, ["hook"], {
      input: JSON.stringify({ cwd: directory, ...whose(id), ...event }),
      cwd: directory,
      encoding: "utf8",
      timeout: 60000,
    });
  const context = (id, event) => {
    const { stdout } = send(id, event);
    return stdout ? JSON.parse(stdout).additionalContext : undefined;
  };

  return {
    event: async ({ event }) => {
      const { type, properties } = event;
      const id = properties?.sessionID;
      if (type === "session.created" && properties.info.parentID) {
        parents.set(properties.info.id, whose(properties.info.parentID).session_id);
        send(properties.info.id, { type: "subagentStart", properties: {} });
      } else if (type === "session.status" && properties.status?.type === "busy" && !busy.has(id)) {
        busy.add(id);
        if (!parents.has(id)) send(id, { type: "prompt", properties: {} });
      } else if (type === "session.idle") {
        busy.delete(id);
        send(id, parents.has(id) ? { type: "subagentStop", properties: {} } : event);
      } else if (id && PASSED_ON.includes(type)) {
        send(id, event);
      }
    },
    "experimental.chat.system.transform": async ({ sessionID }, output) => {
      if (!sessionID || parents.has(sessionID)) return;
      if (!briefings.has(sessionID)) {
        briefings.set(sessionID, context(sessionID, { type: "session.created", properties: { sessionID } }));
      }
      if (briefings.get(sessionID)) output.system.push(briefings.get(sessionID));
    },
    "tool.execute.before": async (input, output) => {
      const { status, stderr, error } = send(input.sessionID, { input, output: { args: output.args ?? {} } });
      // OpenCode loads this plugin in every directory, so a binary that cannot start denies only where it guards.
      if (error && !isGuarded(directory)) return;
      if (status !== 0) throw new Error(stderr || `countersign could not check this call: ${error ?? status}`);
    },
    "tool.execute.after": async (input, output) => {
      const result = { output: output.output ?? {}, metadata: { exit: output.metadata?.exit } };
      const text = context(input.sessionID, { input: { args: {}, ...input }, output: result });
      if (text && typeof output.output === "string") output.output += `\n\n${text}`;
    },
  };
};
