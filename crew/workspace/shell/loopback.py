"""Gives a Linux sandbox, which has an empty network of its own, TCP sockets on the real loopback interface.

A seccomp filter hands each `socket` call for TCP to the reaper, which is outside. It answers with a socket of the real
network that is bound to `lo`, and only CAP_NET_RAW can undo that. So local services are reached and a command's servers
are reachable, with nothing forwarded. Whatever the filter misses stays in the empty network. The reaper imports this,
so it imports next to nothing itself.
"""

import _thread
import ctypes
import errno
import os
import struct

_MACHINES = {  # The audit architecture, then the numbers of seccomp, socket and connect.
    "x86_64": (0xC000003E, 317, 41, 42),
    "aarch64": (0xC00000B7, 277, 198, 203),
    "riscv64": (0xC00000F3, 277, 198, 203),
}
AF_INET, AF_INET6, SOCK_STREAM, IPPROTO_TCP, SOL_SOCKET, SO_BINDTODEVICE = 2, 10, 1, 6, 1, 25
LOAD, AND, IF_EQUAL, RETURN = 0x20, 0x54, 0x15, 0x06
RET_USER_NOTIF, RET_ALLOW, PR_SET_NO_NEW_PRIVS, SET_MODE_FILTER = 0x7FC00000, 0x7FFF0000, 38, 1
SPEC_ALLOW, NEW_LISTENER, WAIT_KILLABLE_RECV = 4, 8, 32
NOTIF_RECV, NOTIF_SEND, NOTIF_ADDFD, FLAG_CONTINUE, ADDFD_FLAG_SEND = 0xC0502100, 0xC0182101, 0x40182103, 1, 2
_libc = ctypes.CDLL(None, use_errno=True)


def _filter(architecture: int, socket: int, connect: int) -> bytes:
    steps = [  # An operation, how many steps to skip if it is true and if it is false, and its operand.
        (LOAD, 0, 0, 4),
        (IF_EQUAL, 0, 7, architecture),
        (LOAD, 0, 0, 0),
        (IF_EQUAL, 4, 0, connect),
        (IF_EQUAL, 0, 4, socket),
        (LOAD, 0, 0, 24),
        (AND, 0, 0, 0xF),
        (IF_EQUAL, 0, 1, SOCK_STREAM),
        (RETURN, 0, 0, RET_USER_NOTIF),
        (RETURN, 0, 0, RET_ALLOW),
    ]
    return b"".join(struct.pack("HBBI", *step) for step in steps)


def _ioctl(listener: int, request: int, data: "bytes | ctypes.Array[ctypes.c_char]") -> int:
    """The error's number, or 0."""
    return ctypes.get_errno() if _libc.ioctl(listener, ctypes.c_ulong(request), data) < 0 else 0


def _give_socket(listener: int, call: int, family: int, kind: int) -> int:
    made = _libc.socket(family, kind | os.O_CLOEXEC, 0)
    if made < 0:
        return ctypes.get_errno()
    try:
        if _libc.setsockopt(made, SOL_SOCKET, SO_BINDTODEVICE, b"lo", 3):
            return ctypes.get_errno()
        return _ioctl(listener, NOTIF_ADDFD, struct.pack("QIIII", call, ADDFD_FLAG_SEND, made, 0, kind & os.O_CLOEXEC))
    finally:
        os.close(made)


def _refusal(pid: int, pointer: int, closed: set[int]) -> int:
    """A connection to another host would hang on `lo`, so it is refused at once."""
    try:
        with open(f"/proc/{pid}/mem", "rb", 0) as memory:
            address = os.pread(memory.fileno(), 24, pointer)
    except (OSError, OverflowError):
        return 0
    family, port = int.from_bytes(address[:2], "little"), int.from_bytes(address[2:4], "big")
    if family not in (AF_INET, AF_INET6):
        return 0
    host = address[4:8] if family == AF_INET else address[8:24].removeprefix(bytes(10) + b"\xff\xff")
    local = not any(host) or host == bytes(15) + b"\1" or (len(host) == 4 and host[0] == 127)
    return 0 if local and port not in closed else errno.ENETUNREACH


def _serve(listener: int, socket: int, closed: set[int]) -> None:
    while True:
        notice = ctypes.create_string_buffer(80)
        if error := _ioctl(listener, NOTIF_RECV, notice):
            if error in (errno.ENOENT, errno.EINTR):
                continue
            return os.close(listener)
        call, pid, _, number, _, _, first, second, third = struct.unpack_from("QIIiIQQQQ", notice.raw)
        if number != socket:
            error = _refusal(pid, second, closed)
        elif first in (AF_INET, AF_INET6) and third in (0, IPPROTO_TCP):
            error = _give_socket(listener, call, first, second & (SOCK_STREAM | os.O_NONBLOCK | os.O_CLOEXEC))
            if not error:
                continue
        _ioctl(listener, NOTIF_SEND, struct.pack("QqiI", call, 0, -error, 0 if error else FLAG_CONTINUE))


def share(closed: set[int]) -> None:
    """Applies to what the calling thread starts from now on. `closed` are local ports that are refused too."""
    if not (machine := _MACHINES.get(os.uname().machine)):
        return
    architecture, seccomp, socket, connect = machine
    listener, installed = -1, _thread.allocate_lock()

    def serve() -> None:
        with installed:
            if listener >= 0:
                _serve(listener, socket, closed)

    with installed:
        _thread.start_new_thread(serve, ())  # A thread that started later would have the filter too.
        code = ctypes.create_string_buffer(_filter(architecture, socket, connect))
        program = struct.pack("HP", len(code) // 8, ctypes.addressof(code))
        _libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        for flags in (WAIT_KILLABLE_RECV, 0):  # Linux 5.19 brought it.
            if listener < 0:
                listener = _libc.syscall(seccomp, SET_MODE_FILTER, flags | NEW_LISTENER | SPEC_ALLOW, program)
