/** A fetch to an API in this process. Each request takes the next of `faults`, if there is one, off the list. */
export function faulty(api, faults = []) {
  return async (url, init) => {
    const send = () => api.app.fetch(new Request(url, init));
    const fault = faults.shift();
    return fault ? fault(send, init) : send();
  };
}

/** The server does the work, and its answer never arrives. */
export async function lose(send) {
  await (await send()).body?.cancel();
  throw new TypeError("fetch failed");
}

/** The connection breaks after this many of the server's writes. A fraction is that much of the next. */
export const cutAfter = (writes) => async (send) => {
  const response = await send();
  const reader = response.body.getReader();
  let left = writes;
  async function pull(stream) {
    const { value } = left > 0 ? await reader.read() : {};
    if (value) return stream.enqueue(value.subarray(0, Math.floor(value.length * Math.min(1, left--))));
    await reader.cancel();
    // Later, so that what was sent is read first.
    await new Promise(setImmediate);
    stream.error(new TypeError("network error"));
  }
  return new Response(new ReadableStream({ pull }, { highWaterMark: 0 }), response);
};
