/** A promise that is settled from outside. Nobody has to wait for it. */
export type Deferred<T = void> = PromiseWithResolvers<T>;

export function deferred<T = void>(): Deferred<T> {
  const made = Promise.withResolvers<T>();
  made.promise.catch(() => {});
  return made;
}
