const spec = await (await fetch("/openapi.json")).json();

for (const operation of Object.values(spec.paths).flatMap(Object.values)) {
  // Swagger UI fills a field from the parameter's own example, and not from its schema's.
  for (const parameter of operation.parameters?.filter(({ required }) => required) ?? []) {
    parameter.example ??= (parameter.schema.examples ?? parameter.schema.enum)?.[0];
  }
  // For a form it does the reverse, and makes up a value for each option that has no example.
  const form = operation.requestBody?.content["multipart/form-data"];
  for (const [name, field] of Object.entries(form?.schema.properties ?? {})) {
    if (field.format === "binary") continue;
    field.examples = [form.example[name] ?? (field.type === "array" ? [] : "")];
  }
}

SwaggerUIBundle({
  spec,
  dom_id: "#reference",
  deepLinking: true,
  tryItOutEnabled: true,
  defaultModelsExpandDepth: 0,
  // By default, the document's address is sent to a validator on the internet.
  validatorUrl: null,
});
