/**
 * `@InjectTransaction()` of nestjs-cls gives one proxy for all transactions, but an adapter must stay with the
 * transaction that it was made in. The proxy binds each method to the current client, so `valueOf` gives that client.
 * For any other object, `valueOf` gives the object itself.
 */
export function currentClient<T>(given: T): T {
  return typeof given?.valueOf === 'function' ? (given.valueOf() as T) : given;
}
