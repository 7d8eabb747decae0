"""The least that a gRPC server can do: write each message of a stream to a ring of Redis keys."""

import asyncio
import sys

import grpc
import redis


async def serve(address, url, keys):
    client = redis.Redis.from_url(url)

    async def write(messages, context):
        count = 0
        async for message in messages:
            client.set(f"block:{count % keys}", message)
            count += 1
        return b""

    server = grpc.aio.server()
    methods = {"Write": grpc.stream_unary_rpc_method_handler(write)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Bare", methods)])
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1], sys.argv[2], int(sys.argv[3])))
