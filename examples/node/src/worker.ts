// A worker: it claims jobs, keeps their leases alive, and reports how each one ended.

import { randomUUID } from "node:crypto";
import { once, setMaxListeners } from "node:events";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

import { api, call, Refused, type Schemas } from "./api.js";
import { wait } from "./wait.js";

type Job = Schemas["ClaimedJob"];
type Outcome = Omit<Schemas["Completion"], "lease_token">;
type Held = { job: Job; lease: AbortController; done: Promise<void> };

/** `signal` aborts if the job is cancelled, times out or is handed back. */
export type Task = (job: Job, signal: AbortSignal) => Promise<unknown>;

/** Thrown by a task whose job would fail on every attempt. */
export class Reject extends Error {}

export interface Options {
  queueId: string;
  tasks: Map<string, Task>;
  concurrency: number;
  leaseMs: number;
  shutdownMs: number;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;
const RETIRE_WITHIN_MS = 10_000;
const RETRY_SQS_AFTER_MS = 60_000;

export class Worker {
  /** By lease token, since a job can come back while its last attempt is still ending. */
  private readonly held = new Map<string, Held>();
  private readonly ended = new AbortController();
  private id = "";
  private wokenBy: string | undefined;
  private sqsFailedAt = -Infinity;

  constructor(private readonly options: Options) {
    setMaxListeners(0, this.ended.signal);
  }

  /** Work until `stop` aborts, and then shut down in order. */
  async run(stop: AbortSignal): Promise<void> {
    const body = { hostname: `${hostname()}:${process.pid}` };
    this.id = (await call((signal) => api.POST("/api/workers", { body, signal }), stop)).id;
    console.log("worker started");
    const heartbeats = untilAborted(this.ended.signal, () => this.heartbeat());
    try {
      await Promise.race([untilAborted(stop, () => this.claim(stop)), heartbeats]);
      console.log("shutting down");
      const timeout = sleep(this.options.shutdownMs, undefined, { ref: false });
      await Promise.race([Promise.all(this.running()), timeout, heartbeats]);
    } finally {
      this.ended.abort();
      for (const { lease } of this.held.values()) lease.abort();
      // Going offline hands back every lease with no attempt spent, even an unanswered claim's.
      const params = { path: { worker_id: this.id } };
      await call(
        (signal) => api.DELETE("/api/workers/{worker_id}", { params, signal }),
        AbortSignal.timeout(RETIRE_WITHIN_MS),
      );
    }
  }

  private async claim(stop: AbortSignal): Promise<void> {
    const free = this.options.concurrency - this.held.size;
    if (free <= 0) return sleep(50, undefined, { signal: stop });
    const usesSqs = performance.now() - this.sqsFailedAt > RETRY_SQS_AFTER_MS;
    const body = {
      queue_ids: [this.options.queueId],
      worker_id: this.id,
      claim_id: randomUUID(), // A resend gets the jobs that the first try took.
      max_jobs: Math.min(free, 100),
      lease_ms: this.options.leaseMs,
      ...(usesSqs ? { offer_wait: true, woken_by: this.wokenBy } : { wait_ms: 20_000 }),
    };
    this.wokenBy = undefined;
    const answer = await call((signal) => api.POST("/api/claim", { body, signal }), stop);
    for (const job of answer.jobs) {
      const lease = new AbortController();
      const done = this.work(job, lease).finally(() => this.held.delete(job.lease_token));
      this.held.set(job.lease_token, { job, lease, done });
    }
    if (answer.wait) return this.waitOnSqs(answer.wait, stop);
    // When too many requests are waiting, the server answers at once.
    if (answer.jobs.length === 0) await sleep(1000, undefined, { signal: stop });
  }

  private async waitOnSqs(offer: Schemas["WaitOffer"], stop: AbortSignal): Promise<void> {
    try {
      this.wokenBy = await wait(offer, stop);
    } catch (error) {
      stop.throwIfAborted();
      console.error(`can't wait on SQS, so waiting through the API: ${error}`);
      this.sqsFailedAt = performance.now();
    }
  }

  private async heartbeat(): Promise<void> {
    const until = this.ended.signal;
    await sleep(Math.min(this.options.leaseMs / 4, 10_000), undefined, { signal: until });
    if (this.held.size === 0) return; // Its claims show that it is alive.
    const { lost_tokens } = await call((signal) => {
      const leases = [...this.held].map(([lease_token, { job }]) => ({
        job_id: job.id,
        lease_token,
      }));
      return api.POST("/api/heartbeat", { body: { worker_id: this.id, leases }, signal });
    }, until);
    for (const token of lost_tokens) this.held.get(token)?.lease.abort();
  }

  private async work(job: Job, lease: AbortController): Promise<void> {
    console.log(`job ${job.id}: started`);
    const outcome = await this.attempt(job, lease.signal);
    if (lease.signal.aborted) return console.log(`job ${job.id}: its lease has ended`);
    try {
      await this.complete(job, outcome).catch((error) => {
        // `fail_if_refused` can't help with a request that is too large to be read.
        if (!(error instanceof Refused && error.status === 413)) throw error;
        return this.complete(job, { outcome: "failed", error: error.message });
      });
    } catch (error) {
      console.error(`job ${job.id}: its outcome wasn't taken: ${error}`);
    }
  }

  private async complete(job: Job, outcome: Outcome): Promise<void> {
    const body = { ...outcome, lease_token: job.lease_token, fail_if_refused: true };
    const params = { path: { job_id: job.id } };
    const { status } = await call(
      (signal) => api.POST("/api/jobs/{job_id}/complete", { params, body, signal }),
      this.ended.signal,
    );
    console.log(`job ${job.id}: ${status}`);
  }

  private async attempt(job: Job, leaseEnded: AbortSignal): Promise<Outcome> {
    const attempt = new AbortController();
    const timer = setTimeout(
      () => attempt.abort(new Error(`timed out after ${job.timeout_ms} ms`)),
      Math.min(job.timeout_ms, LONGEST_TIMER_MS),
    );
    leaseEnded.addEventListener("abort", () => attempt.abort());
    // The slot is freed even if the task ignores its signal.
    const aborted = once(attempt.signal, "abort").then(() => attempt.signal.throwIfAborted());
    try {
      const task = this.options.tasks.get(job.task ?? "");
      // Failed and not rejected, so that a newer worker may take a later attempt.
      if (!task) throw new Error(`this worker has no task ${job.task}`);
      const result = await Promise.race([task(job, attempt.signal), aborted]);
      JSON.stringify(result); // A result that isn't JSON fails here, and not in every resend.
      return { outcome: "succeeded", result };
    } catch (error) {
      const cause = attempt.signal.aborted ? attempt.signal.reason : error;
      return { outcome: cause instanceof Reject ? "rejected" : "failed", error: String(cause) };
    } finally {
      clearTimeout(timer);
      aborted.catch(() => {});
    }
  }

  private running(): Promise<void>[] {
    return [...this.held.values()].map(({ done }) => done);
  }
}

async function untilAborted(signal: AbortSignal, step: () => Promise<void>): Promise<void> {
  try {
    while (!signal.aborted) await step();
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}
