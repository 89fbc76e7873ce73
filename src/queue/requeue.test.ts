import { expect, test } from "vitest";
import { startApi } from "../../test/support/http.js";

test("a run is requeued once, however often and however close together that is asked for", async () => {
  const api = await startApi();
  const job = `/queue/jobs/${(await api.run("fail")).body.run_id}`;
  const together = await Promise.all([1, 2, 3].map(() => api.post(`${job}/requeue?force=true`)));
  const answers = [...together, await api.post(`${job}/requeue`)].map(({ status, body }) => [status, body.id]);
  const { requeued_as } = (await api.get(job)).body;
  expect(answers).toEqual(Array(4).fill([200, requeued_as]));
  expect((await api.get("/queue/jobs")).body.data).toMatchObject([{ id: requeued_as }, { requeued_as }]);
});
