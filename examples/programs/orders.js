#!/usr/bin/env node
// A subfleet program: one JSON event a line in, one JSON answer a line out.
// With delivery.concurrency above 1 it works on several messages at once.
const readline = require("node:readline");

async function handle(message) {
  let id;
  try {
    id = JSON.parse(message.body).id;
  } catch {}
  if (id === undefined) return { outcome: "reject", error: "not an order" };
  console.error("handled order", id); // goes to the worker's log
  return { outcome: "done" };
}

async function answer(event) {
  if (event.type !== "message") return { outcome: "done" }; // start, error or stop
  if (!event.messages) return handle(event);
  const results = [];
  for (const message of event.messages) results.push(await handle(message));
  return { results };
}

readline.createInterface({ input: process.stdin }).on("line", async (line) => {
  const event = JSON.parse(line);
  console.log(JSON.stringify({ id: event.id, ...(await answer(event)) }));
});
