package auth

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const leastRSABits = 2048

// GenerateKeyPair returns a new P-256 key and its public half, as PEM.
func GenerateKeyPair() (private, public []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, fmt.Errorf("generating a key: %w", err)
	}
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	public, publicErr := x509.MarshalPKIXPublicKey(key.Public())
	if err := errors.Join(privateErr, publicErr); err != nil {
		return nil, nil, fmt.Errorf("encoding a key: %w", err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), nil
}

// Grant is what a token made by Sign says.
type Grant struct {
	Caller
	Audience string
	Lifetime time.Duration
}

// Sign makes a token with a PEM private key in PKCS #8 form.
func Sign(privateKey []byte, grant Grant) (string, error) {
	blocks := pemBlocks(privateKey)
	if len(blocks) != 1 || blocks[0].Type != "PRIVATE KEY" {
		return "", errors.New("the key must be one PEM block of type PRIVATE KEY, as `subfleet keygen jwt` and `openssl genpkey` write it")
	}
	key, err := x509.ParsePKCS8PrivateKey(blocks[0].Bytes)
	if err != nil {
		return "", fmt.Errorf("reading the private key: %w", err)
	}
	algorithm := jose.EdDSA
	switch key := key.(type) {
	case *rsa.PrivateKey:
		algorithm = jose.RS256
	case *ecdsa.PrivateKey:
		algorithm = map[int]jose.SignatureAlgorithm{256: jose.ES256, 384: jose.ES384, 521: jose.ES512}[key.Params().BitSize]
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return "", fmt.Errorf("signing with the private key: %w", err)
	}
	now, roles := time.Now(), slices.Clone(grant.Groups)
	if grant.Role != "" {
		roles = append(roles, string(grant.Role))
	}
	return jwt.Signed(signer).Claims(jwt.Claims{
		Subject:  grant.Name,
		Audience: jwt.Audience{grant.Audience},
		IssuedAt: jwt.NewNumericDate(now),
		Expiry:   jwt.NewNumericDate(now.Add(grant.Lifetime)),
	}).Claims(map[string]any{DefaultRolesClaim: roles}).Serialize()
}

func parsePublicKeys(text []byte) ([]crypto.PublicKey, error) {
	var keys []crypto.PublicKey
	for _, block := range pemBlocks(text) {
		key, err := parsePublicKey(block)
		if err != nil {
			return nil, err
		}
		switch key := key.(type) {
		case *ecdsa.PublicKey, ed25519.PublicKey:
		case *rsa.PublicKey:
			if key.N.BitLen() < leastRSABits {
				return nil, fmt.Errorf("an RSA key has %d bits; use %d or more", key.N.BitLen(), leastRSABits)
			}
		default:
			return nil, errors.New("a key is not of type RSA, ECDSA or Ed25519")
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("the file holds no PEM block, such as -----BEGIN PUBLIC KEY-----")
	}
	return keys, nil
}

func parsePublicKey(block *pem.Block) (crypto.PublicKey, error) {
	switch block.Type {
	case "PUBLIC KEY":
		return x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return certificate.PublicKey, nil
	}
	return nil, fmt.Errorf("the file holds a %s; give the node only a PUBLIC KEY or a CERTIFICATE", block.Type)
}

func pemBlocks(text []byte) (blocks []*pem.Block) {
	text = bytes.ReplaceAll(text, []byte("\uFEFF"), nil)
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	return blocks
}
