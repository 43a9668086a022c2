package httphandler

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"subfleet/internal/setting"
	"subfleet/message"
)

func signingKeys(secrets []setting.Secret) (keys [][]byte, problems setting.Problems) {
	for i, secret := range secrets {
		if secret == setting.Mask {
			continue
		}
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(string(secret), "whsec_"))
		if err != nil || len(key) == 0 {
			problems.Add(fmt.Sprintf("signingSecrets[%d]", i), "must be base64, with or without whsec_ before it")
		}
		keys = append(keys, key)
	}
	return keys, problems
}

const signatureField = "webhook-signature:"

// appendSignature appends the three headers of Standard Webhooks.
func (b *builder) appendSignature(dst []byte, messages []*message.Decoded, body []byte) []byte {
	// Receivers drop a webhook-id that they have seen. So it is the same on
	// every attempt, and differs between subscribers and between batches.
	ids := sha256.New()
	ids.Write([]byte(b.events.source))
	for _, msg := range messages {
		_, _ = fmt.Fprintf(ids, " %d:%s", len(msg.ID), msg.ID)
	}
	id := "msg_" + hex.EncodeToString(ids.Sum(nil)[:16])
	now := strconv.FormatInt(time.Now().Unix(), 10)

	dst = appendHeader(dst, "webhook-id", id)
	dst = appendHeader(dst, "webhook-timestamp", now)
	dst = append(dst, signatureField...)
	for _, key := range b.signingKeys {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + now + "."))
		mac.Write(body)
		dst = base64.StdEncoding.AppendEncode(append(dst, " v1,"...), mac.Sum(nil))
	}
	return append(dst, "\r\n"...)
}

// lastSignature returns the value that appendSignature last wrote to head.
func lastSignature(head []byte) []byte {
	value, _, _ := bytes.Cut(head[bytes.LastIndex(head, []byte(signatureField))+len(signatureField):], []byte("\r\n"))
	return value
}
