// Answers with the status that the body begins with, in chunks.
const server = require("node:http").createServer(async (request, response) => {
  let body = "";
  for await (const chunk of request) body += chunk;
  response.statusCode = Number(body.slice(0, 3));
  response.setHeader("Subfleet-Request-Id", request.headers["subfleet-request-id"] ?? "");
  response.write("read ");
  response.end(String(body.length));
});
server.maxRequestsPerSocket = Number(process.argv[3]);
server.listen(Number(process.argv[2]), "127.0.0.1");
