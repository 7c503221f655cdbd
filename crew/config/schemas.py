"""JSON Schemas for editors. Unlike the models' own schemas, they accept the short forms."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from crew.config import fields, settings
from crew.config.definitions.plans import Plan

MODELS: dict[str, type[BaseModel]] = {"config": settings.Settings, "agent": settings.AgentFile, "plan": Plan}

_SHORT_FORMS = {
    fields.words: {"type": "string"},
    settings.commanded: {"type": "string"},
    settings.switched: {"type": "boolean"},
}


class _WithShortForms(GenerateJsonSchema):
    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        full = super().function_before_schema(schema)
        function = schema["function"]["function"]
        short = full["items"] if function in (fields.listed, fields.separated) else _SHORT_FORMS.get(function)
        return self.get_flattened_anyof([full, short]) if short else full

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": ["string", "number"]}

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        full = super().dict_schema(schema)
        if full["additionalProperties"] == self.str_schema(schema):  # env: {DEBUG: true}
            full["additionalProperties"] = {"type": ["string", "number", "boolean"]}
        return full

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema(kind: str) -> dict[str, Any]:
    schema = MODELS[kind].model_json_schema(schema_generator=_WithShortForms)
    return {"$schema": _WithShortForms.schema_dialect, **schema, "title": f"crew {kind} file"}
