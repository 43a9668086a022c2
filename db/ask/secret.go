package ask

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hpke"
	"encoding/json"
	"fmt"
)

// secret encrypts one question and its answers. The two sides agree on it by
// HPKE (RFC 9180), from the worker's key pair and a handshake that the question carries.
type secret struct{ aead cipher.AEAD }

func keyExchange() hpke.KEM { return hpke.DHKEM(ecdh.X25519()) }

// offerSecret is the API node's side.
func offerSecret(workerKey []byte, kind string) (s secret, handshake []byte, err error) {
	public, err := keyExchange().NewPublicKey(workerKey)
	if err != nil {
		return s, nil, fmt.Errorf("reading the worker's public key: %w", err)
	}
	handshake, sender, err := hpke.NewSender(public, hpke.HKDFSHA256(), hpke.ExportOnly(), []byte(kind))
	if err != nil {
		return s, nil, err
	}
	s, err = newSecret(sender.Export)
	return s, handshake, err
}

// acceptSecret is the worker's side.
func acceptSecret(private hpke.PrivateKey, kind string, handshake []byte) (secret, error) {
	recipient, err := hpke.NewRecipient(handshake, private, hpke.HKDFSHA256(), hpke.ExportOnly(), []byte(kind))
	if err != nil {
		return secret{}, err
	}
	return newSecret(recipient.Export)
}

func newSecret(export func(purpose string, length int) ([]byte, error)) (secret, error) {
	key, err := export("subfleet question", 32)
	if err != nil {
		return secret{}, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return secret{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return secret{aead}, err
}

func (s secret) encrypt(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	// Escapes would make a payload of XML several times as large.
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	if text.Len() > MaxBytes {
		return nil, ErrTooLarge
	}
	return s.aead.Seal(nil, nil, text.Bytes(), nil), nil
}

func (s secret) decrypt(ciphertext []byte, into any) error {
	text, err := s.aead.Open(nil, nil, ciphertext, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}
