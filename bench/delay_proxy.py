"""A loopback TCP proxy that adds latency and counts round trips."""

import contextlib
import queue
import socket
import threading
import time


class DelayProxy:
    def __init__(self, port: int, round_trip_seconds: float) -> None:
        self._target = ("127.0.0.1", port)
        self._delay = round_trip_seconds
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._has_pending_request = False
        self.port: int = self._listener.getsockname()[1]
        self.round_trip_count = 0
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def _accept_connections(self) -> None:
        while True:
            client, server = self._listener.accept()[0], socket.create_connection(self._target)
            responses: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
            for connection in (client, server):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._forward_requests, args=(client, server), daemon=True).start()
            threading.Thread(target=self._queue_responses, args=(server, responses), daemon=True).start()
            threading.Thread(target=self._forward_responses, args=(responses, client), daemon=True).start()

    def _forward_requests(self, client: socket.socket, server: socket.socket) -> None:
        while data := client.recv(1 << 20):
            self._has_pending_request = True
            server.sendall(data)

    def _queue_responses(self, server: socket.socket, responses: "queue.SimpleQueue[tuple[float, bytes]]") -> None:
        with contextlib.suppress(ConnectionResetError):
            while data := server.recv(1 << 20):
                self.round_trip_count += self._has_pending_request
                self._has_pending_request = False
                responses.put((time.monotonic() + self._delay, data))
        responses.put((0, b""))

    def _forward_responses(self, responses: "queue.SimpleQueue[tuple[float, bytes]]", client: socket.socket) -> None:
        while (response := responses.get())[1]:
            time.sleep(max(response[0] - time.monotonic(), 0))
            client.sendall(response[1])
        client.close()
