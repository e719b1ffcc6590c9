"""Serves a mock model API on loopback, and runs a real client against it once: model.py CLIENT MODE

MODE is headless, terminal, or evaluator, in which countersign starts the client to evaluate F1.

The scripted steps are read from ../CLIENT-steps.json, and each request is appended to ../CLIENT-requests.jsonl.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CLIENT, IS_TERMINAL_MODE = sys.argv[1], sys.argv[2] == "terminal"
IS_EVALUATOR_MODE = sys.argv[2] == "evaluator"
STEPS, REQUESTS = json.loads(Path(f"../{CLIENT}-steps.json").read_text()), []
URL, HOME, PROJECT, MODULES = "http://127.0.0.1:8099", Path.home(), os.getcwd(), "/clients/node_modules"
BASE_ENVIRONMENT = {
    "HOME": str(HOME),
    "PATH": "/tools:/usr/bin:/bin",
    "SHELL": "/bin/bash",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
}


def build_tool_call(step):
    if "answer" in step:
        return ("StructuredOutput" if CLIENT == "claude" else "answer"), step["answer"]
    path = f"{PROJECT}/{step.get('write') or step.get('edit') or step.get('read')}"
    if CLIENT == "codex":
        if "write" in step:
            return "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch\n"
        if "edit" in step:
            return (
                "apply_patch",
                f"*** Begin Patch\n*** Update File: {path}\n@@\n-{step['old']}\n+{step['new']}\n*** End Patch\n",
            )
        escalation_fields = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
        return "exec_command", {"cmd": step.get("shell", "true")} | (
            escalation_fields if "needs_permission" in step else {}
        )
    shell, write, path_key, content_key = {
        "claude": ("Bash", "Write", "file_path", "content"),
        "gemini": ("run_shell_command", "write_file", "file_path", "content"),
        "copilot": ("bash", "create", "path", "file_text"),
        "opencode": ("bash", "write", "filePath", "content"),
    }[CLIENT]
    if "shell" in step:
        return shell, {"command": step["shell"], "description": "a step"}
    if "write" in step:
        return write, {path_key: path, content_key: "x\n"}
    if "read" in step:
        return "Read", {"file_path": path}
    return "Edit", {"file_path": path, "old_string": step["old"], "new_string": step["new"]}


def build_stream_events(call, request_number, usage):
    name, arguments = call or (None, None)
    call_id, encoded_arguments = f"call_{request_number}", json.dumps(arguments)
    if CLIENT == "claude":
        message = {
            "id": f"msg_{request_number}",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": [],
            "usage": usage,
        }
        block = {"type": "tool_use", "id": call_id, "name": name, "input": {}} if call else {"type": "text", "text": ""}
        delta = (
            {"type": "input_json_delta", "partial_json": encoded_arguments}
            if call
            else {"type": "text_delta", "text": "Done."}
        )
        return [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]
    if CLIENT == "codex":
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        if name == "answer":
            item["content"] = [{"type": "output_text", "text": encoded_arguments}]
        elif name == "apply_patch":
            item = {"type": "custom_tool_call", "call_id": call_id, "name": name, "input": arguments}
        elif call:
            item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": encoded_arguments}
        response = {"id": f"r{request_number}", "usage": usage | {"total_tokens": sum(usage.values())}}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        ]
    if CLIENT == "gemini":
        part = {"functionCall": {"name": name, "args": arguments}} if call else {"text": "Done."}
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]
    function = {
        "index": 0,
        "id": call_id,
        "type": "function",
        "function": {"name": name, "arguments": encoded_arguments},
    }
    delta = {"role": "assistant", **({"tool_calls": [function]} if call else {"content": "Done."})}
    choices = [
        {"index": 0, "delta": delta},
        {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"},
    ]
    return [
        {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
        for choice in choices
    ]


def consume_step(body):
    REQUESTS.append(body)
    with open(f"../{CLIENT}-requests.jsonl", "a") as file:
        print(json.dumps(json.loads(body), ensure_ascii=False), file=file)

    step = STEPS.pop(0) if STEPS else {}
    if "gate" in step:
        Path("../gate").read_text()
    if "reviewer" in step:
        subprocess.run(["countersign", *step["reviewer"]], env=BASE_ENVIRONMENT, check=True)
    if "fail" in step:
        STEPS.insert(0, step)
    return step


class MockModelHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send_scripted_error(self):
        self.send_response(400)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        error = {"type": "invalid_request_error", "message": "scripted failure"}
        self.wfile.write(json.dumps({"type": "error", "error": error}).encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        request = json.loads(body)

        # Auxiliary requests, such as for a title, consume no step and report zero token usage.
        is_auxiliary = "count_tokens" in self.path or ("format" in request.get("text", {}) and not IS_EVALUATOR_MODE)
        is_turn = request.get("tools") and not is_auxiliary
        step = consume_step(body) if is_turn else {}
        usage = {"input_tokens": 1000, "output_tokens": 10} if is_turn else {"input_tokens": 0, "output_tokens": 0}
        if "fail" in step:
            return self.send_scripted_error()

        call = build_tool_call(step) if step else None
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in build_stream_events(call, len(REQUESTS), usage):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if CLIENT in ("copilot", "opencode"):
            self.wfile.write(b"data: [DONE]\n\n")


def merge_settings(file, settings):
    path = HOME / file
    path.parent.mkdir(parents=True, exist_ok=True)
    existing_settings = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(existing_settings | settings))


def configure_client():
    if CLIENT == "claude":
        options = "-p go --permission-mode acceptEdits --allowedTools Bash,Write,Edit"
        if IS_TERMINAL_MODE:
            options = "go --permission-mode default --allowedTools Bash(countersign:*)"
            trusted = {PROJECT: {"hasTrustDialogAccepted": True}}
            onboarding_settings = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
            merge_settings(".claude.json", onboarding_settings | {"projects": trusted})
        command = f"{MODULES}/@anthropic-ai/claude-code-linux-x64/claude {options}"
        return command, f"ANTHROPIC_BASE_URL={URL} ANTHROPIC_API_KEY=dummy CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"
    if CLIENT == "codex":
        (HOME / ".codex").mkdir(exist_ok=True)
        provider = f'{{ name = "mock", base_url = "{URL}/v1", env_key = "MOCK_KEY", wire_api = "responses" }}'
        config = [
            'model = "gpt-5.5"',
            'model_provider = "mock"',
            f"model_providers.mock = {provider}",
            "analytics.enabled = false",
            "features = { plugins = false, apps = false }",
            "check_for_update_on_startup = false",
            f'projects."{PROJECT}".trust_level = "trusted"',
        ]
        options = "exec --dangerously-bypass-hook-trust -s danger-full-access go"
        if IS_TERMINAL_MODE:
            config[0] = 'model = "mock"'
            options = "--no-daemon --dangerously-bypass-hook-trust -a on-request -s workspace-write go"
        (HOME / ".codex/config.toml").write_text("\n".join(config) + "\n")
        return f"{MODULES}/.bin/codex {options}", "MOCK_KEY=dummy"
    if CLIENT == "gemini":
        merge_settings(".gemini/trustedFolders.json", {PROJECT: "TRUST_FOLDER"})
        merge_settings(
            ".gemini/settings.json",
            {"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": False}},
        )
        return (
            f"{MODULES}/.bin/gemini -m gemini-2.5-flash --approval-mode yolo -p go",
            f"GEMINI_API_KEY=dummy GOOGLE_GEMINI_BASE_URL={URL}",
        )
    if CLIENT == "copilot":
        provider = f"COPILOT_PROVIDER_BASE_URL={URL}/v1 COPILOT_PROVIDER_TYPE=openai COPILOT_PROVIDER_API_KEY=dummy"
        return (
            f"{MODULES}/.bin/copilot -p go --allow-all",
            f"COPILOT_OFFLINE=true COPILOT_AUTO_UPDATE=false COPILOT_MODEL=gpt-4.1 {provider}",
        )
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{URL}/v1", "apiKey": "dummy"},
        "models": {"m": {}},
    }
    merge_settings(
        ".config/opencode/opencode.json",
        {
            "model": "mock/m",
            "enabled_providers": ["mock"],
            "lsp": False,
            "formatter": False,
            "provider": {"mock": provider},
        },
    )
    offline = " ".join(
        f"OPENCODE_DISABLE_{name}=1"
        for name in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
    )
    return (
        f"{MODULES}/opencode-linux-x64/bin/opencode run go",
        f"{offline} npm_config_offline=true npm_config_fetch_retries=0",
    )


threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", 8099), MockModelHandler).serve_forever, daemon=True).start()
command, variables = configure_client()
environment = BASE_ENVIRONMENT | dict(pair.split("=", 1) for pair in variables.split())
if IS_TERMINAL_MODE:
    environment["TERM"] = "xterm-256color"
if IS_EVALUATOR_MODE:
    environment["PATH"] += f":{Path(command.split()[0]).parent}"
    command = "countersign evaluate feature F1 --json"
subprocess.run(command.split(), env=environment, stdin=None if IS_TERMINAL_MODE else subprocess.DEVNULL, check=True)
