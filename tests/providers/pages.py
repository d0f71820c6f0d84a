"""What each server says about its models, cut down to the fields that matter."""


def listing(*ids, **fields):
    return {"/v1/models": {"object": "list", "data": [{"id": id, **fields} for id in ids]}}


def ollama(
    can=("completion", "tools"), most=131_072, loaded=None, parameters="", ids=("m:latest",)
):
    about = {"general.architecture": "qwen3", "qwen3.context_length": most}
    running = [{"name": "m:latest", "context_length": loaded}] if loaded else []
    return {
        **listing(*ids, owned_by="library"),
        "/api/show": {"capabilities": list(can), "model_info": about, "parameters": parameters},
        "/api/ps": {"models": running},
    }


def llamacpp(window=4096, tools=True, vision=False):
    props = {
        "default_generation_settings": {"n_ctx": window},
        "modalities": {"vision": vision, "audio": False},
        "chat_template_caps": {"supports_tools": tools, "supports_tool_calls": tools},
    }
    return {**listing("m.gguf", owned_by="llamacpp"), "/props": props}


def lmstudio(loaded=None):
    model = {
        "type": "llm",
        "key": "m",
        "max_context_length": 131_072,
        "loaded_instances": [{"id": "m", "config": {"context_length": loaded}}] if loaded else [],
        "capabilities": {"vision": True, "trained_for_tool_use": False},
    }
    embedder = {"type": "embedding", "key": "nomic", "loaded_instances": []}
    return {
        **listing("m", "nomic", owned_by="organization_owner"),
        "/api/v1/models": {"models": [embedder, model]},
    }


def vllm(window=4096):
    return listing("m", owned_by="vllm", max_model_len=window)


def openrouter(window=65_536, takes=("tools", "reasoning"), inputs=("text",)):
    architecture = {"input_modalities": list(inputs)}
    return listing(
        "m", context_length=window, supported_parameters=list(takes), architecture=architecture
    )
