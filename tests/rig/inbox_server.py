"""A webhook and a mail server of our own on the loopback, which keep what is sent to them."""

import json
import socketserver
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

TOKEN = "s3cr3t-t0ken"


class InboxServer(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.messages, self.status, self.tries = [], 200, 0
        self.delay_s, self.answer = 0, {}
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"json://{self.address}/{TOKEN}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"] or 0))
        status = 503 if b"out-of-order" in body else server.status
        if status == 200 and body:
            server.messages.append({"path": self.path, **json.loads(body)})
        server.tries += 1
        time.sleep(server.delay_s)
        if status:  # Otherwise it hangs up.
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(server.answer).encode())

    def log_message(self, *_):
        pass


class MailServer(socketserver.TCPServer):
    """Speaks just enough SMTP. Its `fault` is "password", "busy", "hangs up" or None."""

    def __init__(self, fault):
        super().__init__(("127.0.0.1", 0), _MailHandler)
        self.fault, self.sign_ins, self.delivered = fault, 0, 0
        options = "user=me&pass=pw&from=me@example.org&to=me@example.org&smtp=127.0.0.1"
        self.url = f"mailto://127.0.0.1:{self.server_address[1]}?{options}&mode=insecure"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class _MailHandler(socketserver.StreamRequestHandler):
    def handle(self):
        server = self.server
        answers = {
            b"EHLO": b"250-hello\r\n250 AUTH PLAIN",
            b"AUTH": b"535 5.7.8 Not accepted" if server.fault == "password" else b"235 Welcome",
            b"MAIL": b"451 Try later" if server.fault == "busy" else b"250 OK",
            b"QUIT": b"221 Bye",
        }
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            verb = line[:4].upper()
            server.sign_ins += verb == b"AUTH"
            if verb == b"DATA":
                self.wfile.write(b"354 Go on\r\n")
                list(iter(self.rfile.readline, b".\r\n"))
                server.delivered += 1
                if server.fault == "hangs up":
                    return
            self.wfile.write(answers.get(verb, b"250 OK") + b"\r\n")
