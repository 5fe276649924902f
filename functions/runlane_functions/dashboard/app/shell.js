// What surrounds every view once someone has signed in.

import { address, go, href } from "../lib/address.js";
import { number, timeOfDay } from "../lib/format.js";
import {
  OFTEN_MS,
  SELDOM_MS,
  isFrozen,
  overdueReads,
  refresh,
  staleness,
  useLive,
} from "../lib/live.js";
import {
  html,
  useEffect,
  useErrorBoundary,
  useLayoutEffect,
  useRef,
  useState,
} from "../lib/preact.js";
import { byName, findQueue, fullName } from "../lib/queues.js";
import { Overlays, closeDialog } from "../ui/actions.js";
import { Card, Empty, Failure, Loaded, Logo, Page } from "../ui/basics.js";
import { Account } from "./account.js";
import { useKeptFocus } from "./focus.js";
import { SECTIONS, sectionsFor } from "./sections.js";
import { useShortcuts } from "./shortcuts.js";

const IDENTITY_EVERY_MS = 5 * 60_000;

export function Shell() {
  const { section: path, id, query } = address.use();
  const section = SECTIONS.find((each) => each.path === path);
  const me = useLive(({ get }) => get("me"), [], IDENTITY_EVERY_MS);
  const queues = useQueues(section, query.queue ?? (path === "queues" ? id : undefined));
  const sections = me.data ? sectionsFor(me.data) : [];
  useShortcuts(sections);

  const main = useRef();
  useKeptFocus(main);
  useLayoutEffect(() => {
    // So that the keyboard and a screen reader start at the top of the new view.
    main.current.focus({ preventScroll: true });
    scrollTo(0, 0);
    return closeDialog;
  }, [path, id]);

  const ready = {
    data: me.data && queues.data && { me: me.data, queues: queues.data },
    error: me.error ?? queues.error,
  };
  return html`
    <div class="shell">
      <button class="skip" onClick=${() => main.current.focus()}>Skip to content</button>
      <a class="brand" href=${href("")}><${Logo} />Runlane</a>
      <${TopBar} queues=${queues.data ?? []} />
      <${Navigation} sections=${sections} current=${section} queues=${queues.data ?? []} />
      <main ref=${main} tabindex="-1">
        <${StaleBanner} />
        <${Loaded} state=${ready}>
          ${(data) => html`
            <${View} key="${path}/${id}" section=${section} id=${id} query=${query} ...${data} />
          `}
        <//>
      </main>
      <${Account} me=${me.data} sections=${sections} />
    </div>
    <${Overlays} />
  `;
}

/** The address may name a queue that is newer than the list, which is then loaded again. */
function useQueues(section, namedId) {
  const [soughtId, seek] = useState();
  const queues = useLive(
    async ({ get }) => (await get("dashboard/queues")).sort(byName),
    [soughtId],
    section?.showsCounts ? OFTEN_MS : SELDOM_MS,
  );
  if (!namedId || namedId === soughtId || !queues.data || findQueue(queues.data, namedId)) {
    return queues;
  }
  seek(namedId);
  return {};
}

function View({ section, ...props }) {
  const name = props.id ? section?.detail : section?.view;
  const load = async () => (name ? import(`views/${name}.js`) : {});
  const module = useLive(load, [name], Infinity);
  const [crash] = useErrorBoundary((error) => console.error(error));

  if (!name) return html`<${Refusal} title="No such page">Choose a section from the menu.<//>`;
  if (!sectionsFor(props.me).includes(section)) {
    return html`
      <${Refusal} title="Not for your role">
        This page takes the admin role for the whole organization. Ask an admin or an owner.
      <//>
    `;
  }
  if (props.query.queue && !findQueue(props.queues, props.query.queue)) {
    return html`
      <${Refusal} title="No such queue">
        <span>It may have been deleted, or belong to another organization. </span>
        <a href=${href(section.path, { ...props.query, queue: null, cursor: null })}>
          Show all queues
        </a>
      <//>
    `;
  }
  if (crash || module.error) {
    return html`
      <${Refusal} title="This page couldn't be shown">
        <span>Runlane may have been updated since this tab was opened. </span>
        <button onClick=${() => location.reload()}>Reload</button>
      <//>
    `;
  }
  return html`<${Loaded} state=${module}>${(view) => html`<${view.default} ...${props} />`}<//>`;
}

function Refusal({ title, children }) {
  return html`<${Page} title=${title}><${Card}><${Empty}>${children}<//><//><//>`;
}

function Navigation({ sections, current, queues }) {
  const list = useRef();
  useEffect(() => {
    // On a phone the menu is a strip that scrolls sideways.
    list.current.scrollLeft = list.current.querySelector("[aria-current]")?.offsetLeft - 100;
  }, [current, sections.length]);
  const item = (section) => {
    const [tone, count, meaning] = section.alert?.(queues) ?? [];
    return html`
      <a href=${href(section.path)} aria-current=${section === current ? "page" : undefined}>
        <svg viewBox="0 0 24 24" aria-hidden="true"><path d=${section.icon} /></svg>
        ${section.title}
        ${
          count > 0 &&
          html`<span class="count ${tone}" title="${count} ${meaning}">${number(count)}</span>`
        }
      </a>
    `;
  };
  return html`<nav ref=${list} aria-label="Sections">${sections.map(item)}</nav>`;
}

function TopBar({ queues }) {
  const frozen = isFrozen.use();
  const [tone, state] = liveState(frozen, staleness.use(), overdueReads.use());
  function find(event) {
    event.preventDefault();
    const text = event.target.elements.find.value.trim();
    const named = queues.filter((each) =>
      [each.queue.name, each.queue.id, fullName(each)].includes(text),
    );
    if (named.length === 1) go(`queues/${named[0].queue.id}`);
    else if (named.length) go("queues", { name: text });
    else go("jobs", { find: text });
    event.target.reset();
  }
  function toggle() {
    isFrozen.set(!frozen);
    if (frozen) refresh();
  }
  return html`
    <div class="top-bar">
      <form role="search" onSubmit=${find}>
        <input
          id="find"
          type="search"
          autocomplete="off"
          aria-label="Find"
          placeholder="Id, tag, key, task or queue"
          required
        />
        <kbd aria-hidden="true">/</kbd>
      </form>
      <button
        id="live"
        class="live ${tone}"
        title=${frozen ? "Start refreshing" : "Stop refreshing, to read in peace"}
        onClick=${toggle}
      >
        ${state}
      </button>
    </div>
  `;
}

function liveState(frozen, stale, overdue) {
  if (frozen) return ["", "Frozen"];
  if (stale) return ["bad", "Retrying"];
  return overdue ? ["bad", "No answer"] : ["good", "Live"];
}

function StaleBanner() {
  const stale = staleness.use();
  if (!stale) return null;
  return html`
    <div class="banner bad" role="alert">
      <p>
        <strong>Showing data from ${timeOfDay(stale.since, { second: "2-digit" })}. </strong>
        <${Failure} error=${stale.error} />
      </p>
      <button onClick=${refresh}>Try again</button>
    </div>
  `;
}
