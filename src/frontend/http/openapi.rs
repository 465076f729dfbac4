//! Builds OpenAPI 3.1 documents from the types that the routes really take and give.

use http::Method;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::reply::{self, JSON};
use crate::model::{Code, Game, Id, Ip};

pub(crate) struct Document {
    root: Value,
    /// Replies share named schemas. Requests are spelt out, because what is optional differs.
    replies: SchemaGenerator,
    requests: SchemaGenerator,
}

pub(crate) struct Operation<'a> {
    value: Value,
    document: &'a mut Document,
}

impl Document {
    pub(crate) fn new(title: &str, bearer: &str) -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        Self {
            root: json!({
                "openapi": "3.1.0",
                "info": { "title": title, "version": env!("CARGO_PKG_VERSION"), "license": { "name": env!("CARGO_PKG_LICENSE") } },
                "components": { "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer", "description": bearer } } },
            }),
            replies: settings.clone().for_serialize().into_generator(),
            requests: settings.with(|settings| settings.inline_subschemas = true).into_generator(),
        }
    }

    pub(crate) fn add(
        &mut self,
        method: &Method,
        path: &str,
        summary: &str,
        describe: impl FnOnce(&mut Operation<'_>),
    ) {
        let method = method.as_str().to_lowercase();
        let words = path.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| word.len() > 1);
        let id = std::iter::once(method.as_str()).chain(words).collect::<Vec<_>>().join("_");
        let mut operation = Operation {
            value: json!({ "operationId": id, "summary": summary, "parameters": [] }),
            document: self,
        };
        for name in
            path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'))
        {
            let schema = operation.document.path_parameter(name);
            operation.parameter(
                json!({ "name": name, "in": "path", "required": true, "schema": schema }),
            );
        }
        for status in Code::iter().map(reply::status) {
            operation.value["responses"][status.as_str()] =
                json!({ "$ref": "#/components/responses/Problem" });
        }
        describe(&mut operation);
        let value = operation.value;
        self.root["paths"][path][method] = value;
    }

    fn path_parameter(&mut self, name: &str) -> Value {
        let schema = match name {
            "ip" => self.requests.subschema_for::<Ip>(),
            "id" => self.requests.subschema_for::<Id>(),
            "port" => self.requests.subschema_for::<std::num::NonZeroU16>(),
            _ => self.requests.subschema_for::<Game>(),
        };
        schema.into()
    }

    pub(crate) fn finish(mut self) -> Value {
        let text = |description| json!({ "type": "string", "description": description });
        let problem = json!({
            "type": "object",
            "required": ["status", "code", "detail"],
            "properties": {
                "title": text("The name of the status."),
                "status": { "type": "integer" },
                "code": { "type": "string", "enum": Code::iter().map(<&str>::from).collect::<Vec<_>>() },
                "detail": text("The field or limit, and the way out."),
                "claim": text("With `address_taken`: the bytes that reclaim the address, in hexadecimal."),
                "reason": text("With `banned`."),
                "expires_at": { "type": ["string", "null"], "format": "date-time", "description": "With `banned`." },
            },
        });
        let components = &mut self.root["components"];
        components["schemas"] = self.replies.take_definitions(true).into();
        components["schemas"]["Problem"] = problem;
        components["responses"]["Problem"] = json!({
            "description": "A refusal (RFC 9457).",
            "headers": { "Retry-After": { "schema": { "type": "integer" }, "description": "In seconds." } },
            "content": { "application/problem+json": { "schema": { "$ref": "#/components/schemas/Problem" } } },
        });
        self.root
    }
}

impl Operation<'_> {
    pub(crate) fn description(&mut self, text: &str) -> &mut Self {
        self.value["description"] = text.into();
        self
    }

    pub(crate) fn authenticated(&mut self) -> &mut Self {
        self.value["security"] = json!([{ "bearer": [] }]);
        self
    }

    /// Each field of `T` is an optional parameter.
    pub(crate) fn query<T: JsonSchema>(&mut self) -> &mut Self {
        let schema = self.document.requests.subschema_for::<T>();
        for (name, schema) in
            schema.get("properties").and_then(Value::as_object).into_iter().flatten()
        {
            let mut schema = schema.clone();
            // A URL cannot say `null`.
            if let Some(kind) = schema["type"].get(0).cloned() {
                schema["type"] = kind;
            }
            let description = schema["description"].as_str().unwrap_or_default();
            self.parameter(json!({ "name": name, "in": "query", "description": description, "schema": schema }));
        }
        self
    }

    pub(crate) fn takes<T: JsonSchema>(&mut self, required: bool) -> &mut Self {
        let schema = self.document.requests.subschema_for::<T>();
        self.value["requestBody"] =
            json!({ "required": required, "content": { JSON: { "schema": schema } } });
        self
    }

    pub(crate) fn takes_text(&mut self, example: &str) -> &mut Self {
        let content =
            json!({ "text/plain": { "schema": { "type": "string" }, "example": example } });
        self.value["requestBody"] = json!({ "required": true, "content": content });
        self
    }

    pub(crate) fn gives<T: JsonSchema>(
        &mut self,
        status: u16,
        description: &str,
        content_type: &str,
    ) -> &mut Self {
        let schema = self.document.replies.subschema_for::<T>();
        self.gives_nothing(status, description);
        self.value["responses"][status.to_string()]["content"][content_type] =
            json!({ "schema": schema });
        self
    }

    pub(crate) fn gives_nothing(&mut self, status: u16, description: &str) -> &mut Self {
        self.value["responses"][status.to_string()]["description"] = description.into();
        self
    }

    fn parameter(&mut self, parameter: Value) {
        if let Value::Array(parameters) = &mut self.value["parameters"] {
            parameters.push(parameter);
        }
    }
}
