package spec

import (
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

// A sealed secret reads "v1:KEY_ID:BASE64".
const sealedPrefix = "v1:"

var errDamaged = errors.New("the sealed secret is damaged; write the secret itself")

func (k *Keyring) seal(clearText string) (string, error) {
	if k == nil || len(k.ids) == 0 {
		return "", errors.New("holds a secret, and there is no key to seal it with; start the API and the workers with --encryption-key, " +
			"or write {secret: NAME} and put the file NAME in the workers' --secrets-dir")
	}
	return k.format(k.ciphers[k.ids[0]].Seal(nil, nil, []byte(clearText), nil)), nil
}

// sealStably gives equal texts equal forms, and so suits only salted ones. It needs a key.
func (k *Keyring) sealStably(clearText string) string {
	nonce := authenticate(k.nonceKey, clearText)[:k.stable.NonceSize()]
	return k.format(k.stable.Seal(slices.Clone(nonce), nonce, []byte(clearText), nil))
}

func authenticate(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func (k *Keyring) format(box []byte) string {
	return sealedPrefix + k.ids[0] + ":" + base64.RawURLEncoding.EncodeToString(box)
}

func (k *Keyring) open(sealed string) (string, error) {
	id, encoded := splitSealed(sealed)
	box, err := base64.RawURLEncoding.DecodeString(encoded)
	if id == "" || err != nil {
		return "", errDamaged
	}
	if k == nil || k.ciphers[id] == nil {
		return "", fmt.Errorf("is sealed with the key %s, which this node lacks; add that key to its --encryption-key", id)
	}
	clearText, err := k.ciphers[id].Open(nil, nil, box, nil)
	if err != nil {
		return "", errDamaged
	}
	return string(clearText), nil
}

// current says whether sealed was made with the sealing key.
func (k *Keyring) current(sealed string) bool {
	id, _ := splitSealed(sealed)
	return k != nil && len(k.ids) > 0 && id == k.ids[0]
}

func splitSealed(sealed string) (keyID, encoded string) {
	rest, known := strings.CutPrefix(sealed, sealedPrefix)
	keyID, encoded, complete := strings.Cut(rest, ":")
	if _, err := hex.DecodeString(keyID); !known || !complete || err != nil || len(keyID) > 2*keyBytes {
		return "", ""
	}
	return keyID, encoded
}
