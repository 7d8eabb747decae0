// Sixteen mazes that learn through Repertory, with nothing of it but acting.proto.
//
//   node simulator.js [HOST:PORT] [EPISODES]
//
// It plays until the run has finished, or for that many episodes.
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const MOVES = [[1, 0], [-1, 0], [0, 1], [0, -1]];

// Walk from the middle of a 5 by 5 grid to the marked corner. Each step costs 1.
class Maze {
  reset() {
    this.place = [0, 0];
    this.goal = [0, 1].map(() => (Math.random() < 0.5 ? -2 : 2));
    this.steps = 0;
    return { observation: this.observe(), first: true };
  }

  step(action) {
    this.place = this.place.map((at, axis) => Math.max(-2, Math.min(2, at + MOVES[action][axis])));
    this.steps += 1;
    const terminated = this.place.every((at, axis) => at === this.goal[axis]);
    return { observation: this.observe(), reward: -1, terminated, truncated: this.steps === 20 };
  }

  observe() {
    return { values: [...this.place, ...this.goal] };
  }
}

const [address = "127.0.0.1:50061", episodes = Infinity] = process.argv.slice(2);
const proto = fileURLToPath(new URL("../../proto/repertory/v1/acting.proto", import.meta.url));
const definition = protoLoader.loadSync(proto, { longs: Number, defaults: true });
const { ActingService } = grpc.loadPackageDefinition(definition).repertory.v1;
const client = new ActingService(address, grpc.credentials.createInsecure());
const call = client.Act(new grpc.Metadata({ waitForReady: true }));

const mazes = Array.from({ length: 16 }, () => new Maze());
const returns = [];

call.on("data", ({ actions }) => {
  const steps = [];
  for (const { copy, values } of actions) {
    const step = mazes[copy].step(values[0]);
    steps.push({ copy, ...step });
    if (step.terminated || step.truncated) {
      returns.push(-mazes[copy].steps);
      steps.push({ copy, ...mazes[copy].reset() });
    }
  }
  if (returns.length < episodes) call.write({ steps });
  else call.end();
});
call.on("error", (error) => {
  console.error(error.message);
  process.exitCode = 1;
});
call.on("status", () => {
  const last = returns.slice(-100);
  const mean = last.reduce((sum, value) => sum + value, 0) / last.length;
  if (last.length) console.log(`Mean return of the last ${last.length} episodes: ${mean}`);
  client.close();
});
call.write({ steps: mazes.map((maze, copy) => ({ copy, ...maze.reset() })) });
