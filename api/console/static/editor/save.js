// Saving one object. It is imported as a file, because an import can be tried first
// and then held to the plan of that trial: what was shown is done, or nothing is.
import { post } from '../api.js';
import { h } from '../dom.js';
import { Failure } from '../http.js';
import { doAsShown } from '../pages/consent.js';
import { cautionList, cautionsOf, changeList, dropsQueues } from './changes.js';
import { kinds, readStored } from './kinds.js';

// Overtaken means that the stored object is not the one that was edited. current is null if it is gone.
export class Overtaken extends Error {
  constructor(current) {
    super('someone else changed this meanwhile');
    this.current = current;
  }
}

// YAML refuses these characters, or takes them for line breaks, unless they are escaped.
const escaped = json => json.replace(/[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g, found => `\\u${found.charCodeAt(0).toString(16).padStart(4, '0')}`);

async function send(kind, document, query) {
  const { importRoute = 'import', file, section } = kinds[kind];
  try {
    // An edit leaves an object in its set.
    return await post(importRoute, escaped(JSON.stringify(file(document))), { takeOver: true, ...query });
  } catch (failure) {
    const inside = path => [document.id, 0].map(name => `${section}[${name}]`).filter(start => path.startsWith(start)).map(start => path.slice(start.length + 1))[0];
    failure.problems &&= failure.problems.map(({ path = '', cause }) => ({ path: inside(path) ?? path, cause }));
    throw failure;
  }
}

// plan returns what saving would do. It reads the ETag after the trial, so the plan
// is one for the object that was edited.
async function plan(kind, document, etag) {
  const trial = send(kind, document, { dryRun: true });
  await Promise.allSettled([trial]);
  const current = await readStored(kind, document.id).catch(failure => [400, 404].includes(failure.status) ? null : Promise.reject(failure));
  if (current && !etag) throw new Failure(409, 'it exists already', [{ path: 'id', cause: `the ${kind} ${document.id} exists already` }]);
  if (etag && current?.etag !== etag) throw new Overtaken(current);
  return trial;
}

// save returns whether it saved. It asks first if there is any caution, be it the
// server's or one of those given. details gives more to show in that case.
export async function save(kind, stored, document, { cautions, details }) {
  const extra = stored.etag && kinds[kind].extraStep?.(stored.document, document);
  const saved = await doAsShown(async () => {
    const report = await plan(kind, document, stored.etag);
    const all = [...cautions, extra?.caution, ...cautionsOf(report)].filter(Boolean);
    return {
      question: all.length > 0 && questionOf(document.id, report, all, details()),
      act: fields => send(kind, document, { plan: report.plan, restart: report.needsRestart, discardMore: Boolean(fields?.discardMore) }),
    };
  });
  if (saved && extra) await extra.run();
  return saved;
}

function questionOf(id, report, cautions, details) {
  const created = report.changes.find(change => change.id === id && change.action === 'create');
  const verb = created ? created.starts ? 'Create and start' : 'Create' : report.needsRestart ? 'Save and restart' : 'Save';
  return {
    title: `${verb} ${id}?`, verb, danger: true, dropsQueues: dropsQueues(report),
    fields: [cautionList(cautions), details, report.changes.length > 0 && h('.card.scrolling', changeList(report))],
  };
}
