// Loads the OpenAPI document, asking for a key if that needs one, and shows it.
"use strict";

const form = document.getElementById("key-form");
const keyInput = document.getElementById("key");
const problem = document.getElementById("problem");

async function show(key) {
  const reply = await fetch("openapi.json", { headers: key ? { Authorization: `Bearer ${key}` } : {} });
  if (reply.status === 401) {
    form.hidden = false;
    keyInput.select();
    problem.textContent = key ? "That key is not valid." : "";
    return;
  }
  if (!reply.ok) {
    throw new Error(`status ${reply.status}`);
  }
  const spec = await reply.json();
  spec.servers = [{ url: new URL(".", location.href).href.replace(/\/$/, "") }];
  document.getElementById("start").remove();
  const ui = SwaggerUIBundle({
    spec,
    dom_id: "#swagger-ui",
    deepLinking: true,
    validatorUrl: null,
    onComplete: () => key && ui.preauthorizeApiKey("key", key),
  });
}

function showFailure(error) {
  problem.textContent = `The API's description did not load: ${error.message}`;
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  show(keyInput.value.trim()).catch(showFailure);
});
show("").catch(showFailure);
