// What the search box's text stands for. With one meaning it leads straight there.

import { go, href } from "../lib/address.js";
import { useLive } from "../lib/live.js";
import { html, useEffect } from "../lib/preact.js";
import { Card, Loaded } from "../ui/basics.js";
import { LABELS, jobFilters } from "./job-filters.js";
import { JobTable, newestFirst } from "./job-table.js";

const ID = /^[0-9a-f]{8}-[0-9a-f-]{27}$/i;
const BY_TEXT = ["tag", "key"];
const BY_ID = ["batch", "schedule", "parent", ...BY_TEXT];
const SHOWN = 5;

export function Search({ queues, text }) {
  const state = useLive((api) => interpret(api, text), [text], Infinity);
  const destination = state.data?.destination;
  useEffect(() => {
    if (destination) go(destination.path, destination.query, { replace: true });
  }, [destination]);
  const meaning = ({ name, jobs }) => html`
    <${Card}
      key=${name}
      title="${LABELS[name]}: ${text}"
      actions=${html`<a href=${href("jobs", { [name]: text })}>Show all</a>`}
    >
      <${JobTable} jobs=${jobs} queues=${queues} />
    <//>
  `;
  return html`
    <${Loaded} state=${destination ? {} : state}>${({ meanings }) => meanings.map(meaning)}<//>
  `;
}

/** A `destination`, or else the `meanings` that have jobs. */
async function interpret({ get }, text) {
  const isId = ID.test(text);
  const job = { path: `jobs/${text.toLowerCase()}` };
  if (isId && (await get(job.path).catch(unlessMissing))) return { destination: job };

  const projects = await get("projects");
  async function search(name) {
    const query = { ...jobFilters({ [name]: text }), limit: SHOWN };
    const pages = projects.map(({ id }) => get(`projects/${id}/jobs`, query));
    const jobs = (await Promise.all(pages)).flatMap(({ items }) => items);
    return { name, jobs: jobs.sort(newestFirst).slice(0, SHOWN) };
  }
  const searched = await Promise.all((isId ? BY_ID : BY_TEXT).map(search));
  const meanings = searched.filter(({ jobs }) => jobs.length);
  if (meanings.length > 1) return { meanings };
  if (isId && !meanings.length) return { destination: job };
  return { destination: { path: "jobs", query: { [meanings[0]?.name ?? "task"]: text } } };
}

function unlessMissing(error) {
  if (error.status !== 404) throw error;
}
