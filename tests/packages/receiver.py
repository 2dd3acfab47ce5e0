"""A webhook that adds each alert to /mnt/alerts."""

from http.server import BaseHTTPRequestHandler, HTTPServer


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        with open("/mnt/alerts", "ab") as alerts:
            alerts.write(self.rfile.read(int(self.headers["content-length"])) + b"\n")
        self.send_response(204)
        self.end_headers()


HTTPServer(("127.0.0.1", 8099), Receiver).serve_forever()
