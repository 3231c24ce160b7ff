import { setImmediate } from 'node:timers';

/** A promise whose failure, if nobody asks for it, is reported instead of ending the process. */
export class DispatchPromise<T> implements Promise<T> {
  readonly [Symbol.toStringTag] = 'Promise';
  /** @internal */
  settled!: Promise<T>;
  /** @internal */
  isObserved = false;
  /** @internal */
  sendNow: (() => void) | undefined;

  /** @internal */
  follow(settled: Promise<T>, reportUnobserved: (error: unknown) => void): this {
    this.settled = settled;
    // `await` calls `then` a few microtasks late.
    settled.catch((error: unknown) => setImmediate(() => this.isObserved || reportUnobserved(error)));
    return this;
  }

  then<Good = T, Bad = never>(
    onFulfilled?: ((value: T) => Good | PromiseLike<Good>) | null,
    onRejected?: ((reason: unknown) => Bad | PromiseLike<Bad>) | null,
  ): Promise<Good | Bad> {
    this.isObserved = true;
    return this.settled.then(onFulfilled, onRejected);
  }

  catch<Bad = never>(onRejected?: ((reason: unknown) => Bad | PromiseLike<Bad>) | null): Promise<T | Bad> {
    return this.then(undefined, onRejected);
  }

  finally(onFinally?: (() => void) | null): Promise<T> {
    return this.then().finally(onFinally);
  }
}
