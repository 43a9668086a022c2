// The messages that failed and hold their keys.
import { h } from '../dom.js';
import { count } from '../format.js';
import { isAdmin } from '../session.js';
import { button, card, open, table } from '../widgets.js';
import { describeWhereabouts, locate } from './find.js';
import { skip } from './operations.js';
import { openParked } from './parked.js';

// blockedMessages returns the function that draws them from a subscriber's state.
export function blockedMessages(page, id) {
  const showParked = page.dialog('parked', number => openParked(page, id, Number(number)));
  const showHeld = page.dialog('message', async message => {
    const found = await locate(id, message);
    // Skipping is left to the row, which goes when the message does.
    if (found.inFlight) found.inFlight.blocking = false;
    return open('Blocking message', h('.stack', describeWhereabouts(page, id, found)), '.large');
  });
  const read = message => button('Read', () => message.parked ? showParked(message.parked) : showHeld(message.id), '.small');

  return ({ blocked, blockedKeys }) => {
    if (!blocked.length) return null;
    const more = blockedKeys > blocked.length && h('span.muted', `${count(blocked.length)} of ${count(blockedKeys)}`);
    return card('Blocked messages', more, h('.scrolling', { tabindex: 0, role: 'group', 'aria-label': 'Blocked messages' }, table([
      { title: 'Message', kind: 'title', cell: message => h('code.clamp', { title: message.id }, message.id) },
      isAdmin() && { title: 'Key', cell: ({ key }) => h('code.clamp', { title: key }, key) },
      isAdmin() && { title: 'Last answer', kind: 'wide', cell: ({ lastAnswer }) => h('.answer', lastAnswer) },
      { title: 'Age', kind: 'number', cell: ({ age }) => age },
      { title: 'Attempts', kind: 'number', cell: ({ attempts }) => count(attempts) },
      isAdmin() && { title: '', kind: 'controls', cell: message => [read(message), skip(page, id, message.id)] },
    ], blocked, message => message.id)));
  };
}
