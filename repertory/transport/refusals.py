"""Reasons to refuse a call, each with its gRPC status."""

import grpc


class Refusal(Exception):
    code: grpc.StatusCode


class Malformed(Refusal):
    code = grpc.StatusCode.INVALID_ARGUMENT


class Conflict(Refusal):
    code = grpc.StatusCode.FAILED_PRECONDITION


class NoRoom(Refusal):
    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class Silent(Refusal):
    code = grpc.StatusCode.DEADLINE_EXCEEDED


class Unavailable(Refusal):
    code = grpc.StatusCode.UNAVAILABLE


class Missing(Refusal):
    code = grpc.StatusCode.NOT_FOUND


class Aborted(Refusal):
    code = grpc.StatusCode.ABORTED
