package spec

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Keyring seals secrets with its first key, and opens them with any. A nil
// Keyring has no keys.
type Keyring struct {
	ids     []string
	ciphers map[string]cipher.AEAD
	// stable is the first key with nonces of our own, which nonceKey derives.
	stable   cipher.AEAD
	nonceKey []byte
	// offline means that the fleet's keys are not at hand.
	offline bool
	// blind means that no answer may depend on the text of a stored secret.
	blind bool
	// namespace is the one that it seals for, and the only one whose secrets it
	// opens. Without one it opens all, and seals for the default namespace.
	namespace string
}

func (k *Keyring) in(namespace string) *Keyring {
	var narrowed Keyring
	if k != nil {
		narrowed = *k
	}
	narrowed.namespace = namespace
	return &narrowed
}

// Blind returns the keys for a dry run by someone who must not learn whether a
// guess at a secret is right. A literal secret then counts as the stored one.
func (k *Keyring) Blind() *Keyring {
	blind := k.in("")
	blind.blind = true
	return blind
}

const keyBytes = 32

// NewKeyring takes AES-256 keys in base64. No keys is valid.
func NewKeyring(base64Keys []string) (*Keyring, error) {
	keys := &Keyring{ciphers: map[string]cipher.AEAD{}}
	for i, encoded := range base64Keys {
		key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
		if err != nil || len(key) != keyBytes {
			return nil, fmt.Errorf("encryption key %d is not %d bytes in base64; make one with: openssl rand -base64 %[2]d", i+1, keyBytes)
		}
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, fmt.Errorf("loading encryption key %d: %w", i+1, err)
		}
		sum := sha256.Sum256(append([]byte("subfleet key id:"), key...))
		id := hex.EncodeToString(sum[:6])
		if keys.ciphers[id] == nil {
			keys.ids = append(keys.ids, id)
		}
		if keys.ciphers[id], err = cipher.NewGCMWithRandomNonce(block); err == nil && i == 0 {
			keys.stable, err = cipher.NewGCM(block)
			keys.nonceKey = authenticate(key, "subfleet nonce key")
		}
		if err != nil {
			return nil, fmt.Errorf("loading encryption key %d: %w", i+1, err)
		}
	}
	return keys, nil
}

// IDs names the keys, the sealing one first. An id tells nothing of its key.
func (k *Keyring) IDs() []string {
	if k == nil {
		return nil
	}
	return slices.Clone(k.ids)
}

// Fingerprint stands for a text that may hold secrets. Without the first key,
// nobody can try guesses against it.
func (k *Keyring) Fingerprint(text string) string {
	var key []byte
	if k != nil {
		key = authenticate(k.nonceKey, "subfleet fingerprint key")
	}
	return hex.EncodeToString(authenticate(key, text)[:16])
}

// sealedSecret reads "v1:KEY_ID:BASE64" in the default namespace, and
// "v2:NAMESPACE:KEY_ID:BASE64" in any other.
type sealedSecret struct{ namespace, keyID, encoded string }

func (s sealedSecret) String() string {
	if s.namespace == DefaultNamespace {
		return "v1:" + s.keyID + ":" + s.encoded
	}
	return "v2:" + s.namespace + ":" + s.keyID + ":" + s.encoded
}

// boundTo is authenticated with a secret, so that its namespace cannot be rewritten.
func boundTo(namespace string) []byte {
	if namespace == DefaultNamespace {
		return nil
	}
	return []byte("namespace:" + namespace)
}

var (
	errDamaged       = errors.New("the sealed secret is damaged; write the secret itself")
	errForeignSecret = errors.New("was sealed in another namespace; write the secret itself")
)

func (k *Keyring) seal(clearText string) (string, error) {
	if k == nil || len(k.ids) == 0 {
		return "", errors.New("holds a secret, and there is no key to seal it with; start the API and the workers with --encryption-key, " +
			"or write {secret: NAME} and put the file NAME in the workers' --secrets-dir")
	}
	namespace := cmp.Or(k.namespace, DefaultNamespace)
	return k.format(namespace, k.ciphers[k.ids[0]].Seal(nil, nil, []byte(clearText), boundTo(namespace))), nil
}

// sealStably gives equal texts equal forms, and so suits only salted ones. It needs a key.
func (k *Keyring) sealStably(clearText string) string {
	nonce := authenticate(k.nonceKey, clearText)[:k.stable.NonceSize()]
	return k.format(DefaultNamespace, k.stable.Seal(slices.Clone(nonce), nonce, []byte(clearText), nil))
}

func authenticate(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func (k *Keyring) format(namespace string, box []byte) string {
	return sealedSecret{namespace, k.ids[0], base64.RawURLEncoding.EncodeToString(box)}.String()
}

func (k *Keyring) open(sealed string) (string, error) {
	parts := splitSealed(sealed)
	box, err := base64.RawURLEncoding.DecodeString(parts.encoded)
	switch {
	case parts.keyID == "" || err != nil:
		return "", errDamaged
	case k != nil && k.namespace != "" && k.namespace != parts.namespace:
		return "", errForeignSecret
	case k == nil || k.ciphers[parts.keyID] == nil:
		return "", fmt.Errorf("is sealed with the key %s, which this node lacks; add that key to its --encryption-key", parts.keyID)
	}
	clearText, err := k.ciphers[parts.keyID].Open(nil, nil, box, boundTo(parts.namespace))
	if err != nil {
		return "", errDamaged
	}
	return string(clearText), nil
}

// current says whether sealed was made with the sealing key.
func (k *Keyring) current(sealed string) bool {
	return k != nil && len(k.ids) > 0 && splitSealed(sealed).keyID == k.ids[0]
}

// splitSealed gives no key id for what is malformed.
func splitSealed(sealed string) (s sealedSecret) {
	switch parts := strings.SplitN(sealed, ":", 4); {
	case len(parts) == 3 && parts[0] == "v1":
		s = sealedSecret{DefaultNamespace, parts[1], parts[2]}
	case len(parts) == 4 && parts[0] == "v2" && parts[1] != DefaultNamespace && ValidNamespace(parts[1]):
		s = sealedSecret{parts[1], parts[2], parts[3]}
	}
	if _, err := hex.DecodeString(s.keyID); err != nil || len(s.keyID) > 2*keyBytes {
		return sealedSecret{}
	}
	return s
}
