import { Duplex } from 'node:stream';
import { MessageChannel, Worker as Thread } from 'node:worker_threads';
import type { RelaySocket } from '../../db/driver.js';
import { KEEP_ALIVE_MS } from '../../db/server/connection.js';
import { PULSE_MS } from './roster.js';

/** A proxy or a firewall may close a connection that is never used. */
const LONGEST_REST_MS = 15_000;

/**
 * Owns the TCP sockets. It forwards bytes both ways until it is given a pulse to keep. From then on it sends a kept
 * pulse whenever the heartbeat is overdue, one at a time, and drops the replies. It is text, so that it needs no file path.
 */
const THREAD = `
  require('node:worker_threads').parentPort.on('message', ({ channel, address }) => {
    const options = { ...address, noDelay: true, keepAlive: true, keepAliveInitialDelay: ${KEEP_ALIVE_MS} };
    const socket = require('node:net').connect(options, () => channel.postMessage({ connected: true }));
    const pulses = [];
    let timer;
    let isAnswered = true;
    let sentAt = performance.now();
    const sendPulse = () => {
      if (!isAnswered || pulses.length === 0) return;
      isAnswered = false;
      sentAt = performance.now();
      socket.write(pulses.shift());
      channel.postMessage({ pulsed: true });
    };
    channel.on('message', ({ bytes, pulse }) => {
      if (bytes) return socket.write(bytes);
      timer ??= setInterval(sendPulse, ${PULSE_MS});
      if (pulse) return pulses.push(pulse);
      timer.refresh();
      if (performance.now() - sentAt > ${LONGEST_REST_MS}) sendPulse();
    });
    channel.on('close', () => (clearInterval(timer), socket.destroy()));
    socket.on('data', (bytes) => (timer ? (isAnswered = true) : channel.postMessage({ bytes })));
    socket.on('error', ({ message, code }) => channel.postMessage({ error: { message, code } }));
    socket.on('close', () => channel.close());
  });
`;

interface Report {
  connected?: true;
  bytes?: Uint8Array;
  pulsed?: true;
  error?: { message: string; code?: string };
}

/** One thread serves all the workers of a process. */
let thread: Thread | undefined;

function startThread(): Thread {
  const started = new Thread(THREAD, { eval: true, execArgv: [], env: {} });
  // Its channels close with it, which each socket reports.
  started.on('error', () => {}).on('exit', () => (thread = undefined));
  started.unref();
  return started;
}

/** Stands in for a `net.Socket` that lives in another thread. It emits `pulsed` when the thread has sent a pulse. */
export class PulseSocket extends Duplex implements RelaySocket {
  private readonly ports = new MessageChannel();
  private onKept: (() => void) | undefined;

  connect(portOrPath: number | string, host?: string): this {
    const { port1: own, port2: channel } = this.ports;
    own.on('message', ({ connected, bytes, pulsed, error }: Report) => {
      if (connected) this.emit('connect');
      if (bytes) this.push(Buffer.from(bytes));
      if (pulsed) this.emit('pulsed');
      if (error) this.destroy(Object.assign(new Error(error.message), error));
    });
    // The driver first reads the last bytes, which may say why the server has hung up.
    own.on('close', () => setImmediate(() => this.destroy()));
    const address = typeof portOrPath === 'string' ? { path: portOrPath } : { port: portOrPath, host };
    (thread ??= startThread()).postMessage({ channel, address }, [channel]);
    return this;
  }

  /** What `write` causes to be written here is not sent, but kept by the thread as one pulse. */
  keepPulse(write: () => void): Promise<void> {
    return new Promise((resolve) => {
      this.onKept = resolve;
      write();
    });
  }

  postponePulse(): void {
    this.ports.port1.postMessage({});
  }

  // The drivers call these. The thread makes the settings itself.
  setNoDelay(): void {}
  setKeepAlive(): void {}
  setTimeout(): void {}

  override _read(): void {}

  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    // A small Buffer is a view of a shared pool, which would be copied whole.
    const bytes = new Uint8Array(Buffer.concat(chunks.map(({ chunk }) => chunk)));
    this.ports.port1.postMessage(this.onKept ? { pulse: bytes } : { bytes });
    this.onKept?.();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.ports.port1.close();
    this.onKept?.();
    done(error);
  }
}
