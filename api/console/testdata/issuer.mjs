// Runs oidc-provider, a certified OpenID provider, with its built-in sign-in pages.
// Arguments: the folder that npm installed it in, a port, the redirect URI, and a file that lists the user's groups.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';

const [installed, port, redirect, groupsFile] = process.argv.slice(2);
const { Provider } = await import(pathToFileURL(createRequire(`${installed}/`).resolve('oidc-provider')));

new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: 'subfleet', client_secret: 'client-secret', redirect_uris: [redirect], grant_types: ['authorization_code', 'refresh_token'] }],
  claims: { openid: ['sub'], groups: ['groups'] },
  conformIdTokenClaims: false,
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, groups: readFileSync(groupsFile, 'utf8').split(' ') }) }),
}).listen(port, '127.0.0.1', () => console.log('the issuer is listening'));
