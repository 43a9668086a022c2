"""Answers with the status that the body begins with. Arguments: port, protocol, server class."""
import http.server
import sys


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = sys.argv[2]

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = b"read %d" % len(body)
        self.send_response(int(body[:3]))
        self.send_header("Subfleet-Request-Id", self.headers.get("Subfleet-Request-Id", ""))
        if self.protocol_version == "HTTP/1.1":
            self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


getattr(http.server, sys.argv[3])(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
