// From a subscriber's state to what is wrong, and what to do about it.
import { path } from '../api.js';
import { count, plural, sentence } from '../format.js';
import { isAdmin, namespace } from '../session.js';
import { linkButton, toneOf } from '../widgets.js';
import { start } from './operations.js';

// The overview counts no further.
const mostLetters = 1000;

const letterCount = n => n >= mostLetters ? `${count(n)}+ dead letters` : plural(n, 'dead letter');

// diagnose takes a subscriber as the overview lists it. It returns {tone, problem,
// advice, actions}, or null if all is well. The first action is the most useful.
export function diagnose(page, { id, phase, reason = '', reasonCode, blockedMessages, storedDeadLetters }) {
  const home = path`#/subscribers/${id}`;
  const forAdmin = (href, label) => isAdmin() && linkButton(href, label);
  const letters = forAdmin(`${home}/dead-letters`, 'Review dead letters');
  const found = (advice, actions, problem = sentence(reason), tone = toneOf(phase)) =>
    ({ tone, problem: problem || sentence(phase), advice, actions: actions.filter(Boolean) });

  if (phase === 'failed') {
    return found('Retrying cannot mend this. Correct the cause, then start it.', [forAdmin(`${home}/edit`, 'Edit settings'), start(page, id)]);
  }
  if (phase === 'pending') {
    return found('Start a worker, undrain one, or give one what is missing.', [namespace() === 'default' && linkButton('#/workers', 'See workers')]);
  }
  const inTrouble = phase === 'retrying' || phase === 'stalled';
  if (reasonCode === 'deadLetterLimit') {
    return found('The handler refuses everything. See why in the dead letters, and mend it.', [letters]);
  }
  if (['handlerNotOpened', 'handlerUnavailable', 'handlerHangs'].includes(reasonCode)) {
    return found('Bring it back, or correct its settings. Delivery then resumes.', [forAdmin(`${home}/edit?section=handler`, 'Check handler')]);
  }
  if (reasonCode === 'handlerFails') {
    return found('Mend the handler. The messages wait, and are tried again.',
      [forAdmin(`${home}/edit?section=handler`, 'Check handler'), forAdmin(`${home}/tail`, 'See its answers'), forAdmin(`${home}/parked`, 'Review parked messages')],
      sentence(reason), inTrouble ? toneOf(phase) : 'warn');
  }
  if (reasonCode === 'filterDropsAll') {
    return found('What it drops is acknowledged. If the filter is wrong, correct it and seek back.',
      [forAdmin(`${home}/edit?section=delivery`, 'Check filter'), forAdmin(`${home}/tail?outcome=filtered`, 'See what it drops')], sentence(reason), 'warn');
  }
  if (reasonCode === 'parkingFull') {
    return found('Nothing is lost: the backlog waits at the broker.', [forAdmin(`${home}/parked`, 'Review parked messages'), forAdmin(`${home}/edit`, 'Edit settings')]);
  }
  if (blockedMessages && (!inTrouble || reasonCode === 'keysBlocked')) {
    const problem = blockedMessages === 1 ? '1 failing message holds up its key' : `${count(blockedMessages)} failing messages hold up their keys`;
    const actions = [page.address !== home && linkButton(home, 'See messages')];
    return found(`Mend the handler, or skip ${blockedMessages === 1 ? 'the message' : 'them'}.`, actions, problem, inTrouble ? toneOf(phase) : 'warn');
  }
  if (reasonCode === 'brokerError') {
    return found('Check the broker and the settings. It reconnects by itself.', [forAdmin(`${home}/edit?section=broker`, 'Check connection')],
      `Waiting for the broker: ${reason}`);
  }
  if (reasonCode === 'replicaLimit') {
    return found('Ask an admin of the fleet to raise the limit, or scale another subscriber down.', [], sentence(reason), 'warn');
  }
  if (inTrouble) return found('It resumes by itself once this is mended.', [forAdmin(`${home}/edit`, 'Edit settings')]);
  if (storedDeadLetters) {
    return found('Redrive them once the cause is mended, or purge them.', [letters], `${letterCount(storedDeadLetters)} stored`, 'warn');
  }
  return null;
}
