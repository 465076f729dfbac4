//! Builds an OpenAPI document. The schemas in it come from the types that the routes read and write.

use bytes::Bytes;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::reply::{self, PROBLEM, Problem};
use crate::model::{self, ErrorCode};

pub(crate) struct OpenApiDocument {
    paths: Value,
    /// Collects the schemas of reply types, which are listed by name under `components/schemas`.
    schemas: SchemaGenerator,
}

/// A builder for one operation (one method on one path) in an [`OpenApiDocument`].
pub(crate) struct OpenApiOperation<'a> {
    json: &'a mut Value,
    schemas: &'a mut SchemaGenerator,
}

/// Implemented by the argument and return types of handlers. Each type adds its own parameters, request body
/// or responses to the handler's OpenAPI operation.
pub(crate) trait DescribeOpenApi {
    fn describe(operation: &mut OpenApiOperation<'_>);
}

impl OpenApiDocument {
    pub(crate) fn new() -> Self {
        let mut settings = SchemaSettings::draft2020_12().for_serialize();
        settings.definitions_path = "#/components/schemas/".into();
        Self { paths: json!({}), schemas: settings.into_generator() }
    }

    /// Adds an operation, with an `operationId` derived from its method and path. Every error status that
    /// Muster can return is listed as a possible response.
    pub(crate) fn operation(
        &mut self,
        method: &str,
        path: &str,
        summary: &str,
    ) -> OpenApiOperation<'_> {
        let words = path.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| word.len() > 1);
        let id = std::iter::once(method).chain(words).collect::<Vec<_>>().join("_");
        let json = &mut self.paths[path][method];
        *json = json!({ "operationId": id, "summary": summary });
        for status in ErrorCode::iter().map(reply::status) {
            json["responses"][status.as_str()] =
                json!({ "$ref": "#/components/responses/Problem" });
        }
        OpenApiOperation { json, schemas: &mut self.schemas }
    }

    /// Serializes the document. `bearer` is the text that describes this API's bearer token.
    pub(crate) fn finish(mut self, title: &str, bearer: &str) -> Bytes {
        let problem = json!({
            "description": "A refusal (RFC 9457).",
            "content": { PROBLEM: { "schema": self.schemas.subschema_for::<Problem<'_>>() } },
            "headers": { "Retry-After": { "schema": { "type": "integer" }, "description": "In seconds." } },
        });
        let license = json!({ "name": env!("CARGO_PKG_LICENSE") });
        let document = json!({
            "openapi": "3.1.0",
            "info": { "title": title, "version": env!("CARGO_PKG_VERSION"), "license": license },
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.take_definitions(true),
                "responses": { "Problem": problem },
                "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer", "description": bearer } },
            },
        });
        model::json::to_bytes(&document).into()
    }
}

impl OpenApiOperation<'_> {
    pub(crate) fn description(&mut self, text: &str) -> &mut Self {
        self.json["description"] = text.into();
        self
    }

    pub(crate) fn needs_bearer(&mut self) -> &mut Self {
        self.json["security"] = json!([{ "bearer": [] }]);
        self
    }

    /// Adds a parameter. `location` is `path`, `query` or `header`. Path parameters are marked as required,
    /// and the others as optional.
    pub(crate) fn parameter(&mut self, location: &str, name: &str, schema: Value) -> &mut Self {
        let mut parameter = json!({ "in": location, "name": name, "required": location == "path" });
        if let Some(description) = schema.get("description") {
            parameter["description"] = description.clone();
        }
        parameter["schema"] = schema;
        match &mut self.json["parameters"] {
            Value::Array(parameters) => parameters.push(parameter),
            none => *none = json!([parameter]),
        }
        self
    }

    /// Sets the request body. `media` is an OpenAPI media type object, with a `schema` and optionally an
    /// `example`.
    pub(crate) fn body(
        &mut self,
        content_type: &str,
        media: Value,
        is_required: bool,
    ) -> &mut Self {
        self.json["requestBody"] =
            json!({ "content": { content_type: media }, "required": is_required });
        self
    }

    /// Adds a response that has no body.
    pub(crate) fn empty_response(&mut self, status: u16, description: &str) -> &mut Self {
        self.json["responses"][status.to_string()] = json!({ "description": description });
        self
    }

    /// Adds a response whose body is a `T`.
    pub(crate) fn response<T: JsonSchema>(
        &mut self,
        status: u16,
        description: &str,
        content_type: &str,
    ) -> &mut Self {
        let schema = self.schemas.subschema_for::<T>();
        self.empty_response(status, description).response_content(status, content_type, schema)
    }

    /// Adds a content type and its schema to a response that has already been added.
    pub(crate) fn response_content(
        &mut self,
        status: u16,
        content_type: &str,
        schema: Schema,
    ) -> &mut Self {
        self.json["responses"][status.to_string()]["content"][content_type] =
            json!({ "schema": schema });
        self
    }
}

/// Returns the schema of `T` for use in a request, with all subschemas inlined. Requests cannot refer to the
/// named schemas of replies, because a field that is always present in a reply may be optional in a request.
pub(crate) fn request_schema<T: JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().subschema_for::<T>().to_value()
}
