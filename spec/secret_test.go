package spec

import (
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

const secretive = `{"id":"s","config":{"factory":{"id":"rabbitmq"},"name":"q",
	"brokerConnection":{"urls":["amqp://app:MARKER%401@one","amqp://app:MARKER2@two"],"password":"MARKER # @:/%$\"\\"},
	"handler":{"http":{"url":"https://hook/in?a=1&token=MARKER3","headers":{"X-Key":"Key MARKER456"},"signingSecrets":["whsec_TUFSS0VSTUFSS0VSTUFSS0VSTUFSS0VS","whsec_QUFSS0VSTUFSS0VSTUFSS0VSTUFSS0VS"]}}}}`

func TestSecretsShowNowhereButInThePlan(t *testing.T) {
	deduced := deduce(t, configured(t), secretive)
	changes, err := deduced.ConfigDifferences(nil)
	require.NoError(t, err)
	everything := fmt.Sprintf("%s %s %s %s %s %s", deduced.JSON(), deduced.Config, deduced.Masked(nil), read(t, deduced), encode(changes), encode(deduced.Origins(nil)))
	assert.NotContains(t, everything, "MARKER")
	assert.NotContains(t, everything, "whsec_")
	assert.NotContains(t, read(t, deduced), "sealed")
	assert.Contains(t, read(t, deduced), `"urls":["amqp://app:********@one","amqp://app:********@two"]`)
	assert.Subset(t, load(t, deduced).Secrets, []string{`MARKER # @:/%$"\`, `MARKER # @:/%$\"\\`, "MARKER%401", "MARKER@1", "MARKER3", "MARKER456"})

	published := deduce(t, configured(t), subscriber(natsBroker,
		`"handler":{"publish":{"factory":{"id":"nats"},"topic":"t","brokerConnection":{"urls":["nats://MARKER@h"]}}}`))
	assert.NotContains(t, string(published.Config)+string(published.JSON()), "MARKER")
}

func TestCredentialsAmongOAuthParamsAreSecrets(t *testing.T) {
	grant := func(params string) string {
		return `{"tokenUrl":"https://login/token","clientId":"c","params":{"audience":"shop"` + params + `}}`
	}
	handler := func(params string) string {
		return subscriber(natsBroker, `"handler":{"http":{"url":"https://hook","oauth2":`+grant(params)+`}}`)
	}
	assert.Contains(t, deduce(t, AcceptOptions{}, handler("")).Needs, "version:1", "other params need no key, and no new worker")

	for _, document := range []string{
		handler(`,"client_assertion":"MARKER"`),
		subscriber(logHandler, `"factory":{"id":"kafka"},"brokerConfig":{"subscribeTopic":{"topics":["t"]},"brokerConnection":{"oauth":`+grant(`,"password":"MARKER"`)+`}}`),
	} {
		in := configured(t)
		deduced := deduce(t, in, document)
		assert.NotContains(t, fmt.Sprintf("%s %s %s", deduced.JSON(), read(t, deduced), encode(deduced.Origins(nil))), "MARKER")
		assert.Contains(t, read(t, deduced), `"audience":"shop"`)
		assert.Contains(t, deduced.Needs, "version:2")
		assert.Contains(t, load(t, deduce(t, replacing(in, deduced), read(t, deduced))).Secrets, "MARKER")
	}
}

func TestConnectionStringInAConfigurationIsSealed(t *testing.T) {
	in := configured(t, `{"id":"c","brokerConnection":{"urls":["cache:6380,password=MARKER,ssl=True"]}}`)
	stored := in.Configurations["c"]
	assert.NotContains(t, string(stored.JSON())+string(stored.Masked()), "MARKER")
}

func TestProblemsQuoteNoSecret(t *testing.T) {
	for _, url := range []string{"amqp://app:MARKER/x@h", "ftp://MARKER@h", "amqp://app:MARKER%zz@h"} {
		_, problems := try(t, configured(t), subscriber(queueBroker, logHandler, `"brokerConnection":{"urls":["`+url+`"]}`))
		require.NotEmpty(t, problems, url)
		assert.NotContains(t, problems.Error(), "MARKER")
	}
}

func TestLiteralSecretNeedsAKey(t *testing.T) {
	_, problems := try(t, AcceptOptions{}, secretive)
	assert.ErrorContains(t, problems, "config.brokerConnection.password: holds a secret, and there is no key")
	deduce(t, AcceptOptions{}, subscriber(natsBroker, logHandler, `"brokerConnection":{"urls":["nats://h"],"password":""}`))

	_, err := NewKeyring([]string{"c2hvcnQ="})
	require.ErrorContains(t, err, "not 32 bytes")
	assert.NotContains(t, err.Error(), "c2hvcnQ")
}

func TestMaskKeepsASecretOnlyForItsAddress(t *testing.T) {
	in := configured(t)
	former := deduce(t, in, secretive)
	shown, in := read(t, former), replacing(in, former)
	edited := func(from, to string) string {
		require.Contains(t, shown, from)
		return strings.Replace(shown, from, to, 1)
	}
	assert.JSONEq(t, string(former.Config), string(deduce(t, in, shown).Config))
	assert.JSONEq(t, string(former.Config), string(deduce(t, in, secretive).Config), "the same literal is sealed as before")

	kept := load(t, deduce(t, in, edited(`"amqp://app:********@one",`, ""))).Secrets
	assert.Contains(t, kept, "MARKER2")
	assert.NotContains(t, kept, "MARKER@1")

	for document, want := range map[string]string{
		edited("@one", "@other"):                      "urls[0]: is masked, but the address",
		edited(`"urls":[`, `"urls":["amqp://other",`): "password: is masked, but the address",
		edited(`"urls":["amqp://app:********@one","amqp://app:********@two"]`, `"urls":[]`): "password: is masked, but the address",
		edited(`"urls":`, `"tls":{"insecureSkipVerify":true},"urls":`):                      "password: is masked, but the address",
		edited("hook/in?a=1&token=********", "other/"):                                      "X-Key: is masked, but the address",
		edited("X-Key", "X-Other"):                                                          "X-Other: is masked, but no secret is stored",
		edited(`["********","********"]`, `["********"]`):                                   "has become shorter",
	} {
		_, problems := try(t, in, document)
		assert.ErrorContains(t, problems, want)
	}
	_, problems := try(t, configured(t), shown)
	assert.ErrorContains(t, problems, "no secret is stored")
}

func TestInheritedSecretIsNotSentElsewhereByAMask(t *testing.T) {
	in := configured(t, `{"id":"c",`+queueBroker+`,"brokerConnection":{"urls":["amqp://one"],"password":"MARKER"}}`)
	former := deduce(t, in, subscriber(`"$ref":["/configurations/c"]`, logHandler))
	again := deduce(t, replacing(in, former), read(t, former))
	assert.JSONEq(t, string(former.JSON()), string(again.JSON()))

	_, problems := try(t, replacing(in, former), strings.Replace(read(t, former), "//one", "//other", 1))
	assert.ErrorContains(t, problems, "the address that it is sent to has changed")

	moved, err := ParseConfiguration([]byte(strings.Replace(string(in.Configurations["c"].Masked()), "//one", "//other", 1)), "c")
	require.NoError(t, err)
	_, problems = moved.Accept(in.Configurations["c"], in.Keys)
	assert.ErrorContains(t, problems, "the address that it is sent to has changed")
}

func TestSealedSecretsAreChecked(t *testing.T) {
	in := configured(t)
	stored := string(deduce(t, in, secretive).JSON())
	assert.JSONEq(t, stored, string(deduce(t, in, stored).JSON()))

	_, problems := try(t, AcceptOptions{Keys: keyring(t, 2)}, stored)
	assert.ErrorContains(t, problems, "which this node lacks")
	_, problems = try(t, in, strings.Replace(stored, "@one", "@other", 1))
	assert.ErrorContains(t, problems, "a sealed URL cannot be edited")
	_, problems = try(t, in, strings.Replace(stored, in.Keys.IDs()[0]+":", in.Keys.IDs()[0]+":AAAA", 1))
	assert.ErrorContains(t, problems, "damaged")
}

func TestSecretFiles(t *testing.T) {
	deduced := deduce(t, AcceptOptions{}, subscriber(queueBroker,
		`"brokerConnection":{"urls":[{"secret":"broker"}],"password":{"secret":"pass"}},"handler":{"http":{"url":{"secret":"hook"}}}`))
	assert.Subset(t, deduced.Needs, []Need{"secret:broker", "secret:hook", "secret:pass"})
	assert.Contains(t, read(t, deduced), `"password":{"secret":"pass"}`)

	_, problems := try(t, AcceptOptions{}, `{"replicas":2,`+string(deduced.JSON())[1:])
	require.ErrorContains(t, problems, "replicas: must be 1", "a URL that cannot be read excuses nothing else")

	files := map[string]string{"broker": "amqp://h\n", "pass": "\uFEFF two words \r\n", "hook": "https://hooks/services/MARKER"}
	secrets := Secrets{File: func(name string) (string, error) {
		if text, found := files[name]; found {
			return text, nil
		}
		return "", errors.New("no such file")
	}}
	plan, err := Load(deduced.Config, secrets)
	require.NoError(t, err)
	assert.Subset(t, plan.Secrets, []string{" two words ", "/services/MARKER"})

	for _, spoil := range []func(){func() { files["hook"] = "MARKER is no URL" }, func() { delete(files, "pass") }} {
		spoil()
		_, err = Load(deduced.Config, secrets)
		require.Error(t, err)
		_, fatal := drivers.Classify(err)
		assert.False(t, fatal, "mending the file is enough")
		assert.NotContains(t, err.Error(), "MARKER")
	}
}

func TestResealing(t *testing.T) {
	deduced := deduce(t, configured(t), secretive)
	resealer := NewResealer(keyring(t, 2, 1))
	config, changed, err := resealer.Config(deduced.Config)
	require.NoError(t, err)
	require.True(t, changed)
	plan, err := Load(config, Secrets{Keys: keyring(t, 2)})
	require.NoError(t, err)
	assert.Equal(t, load(t, deduced).Secrets, plan.Secrets)

	document, _, err := resealer.Subscriber(deduced.JSON())
	require.NoError(t, err)
	assert.JSONEq(t, string(config), string(deduce(t, AcceptOptions{Keys: keyring(t, 2)}, string(document)).Config))

	_, _, err = NewResealer(keyring(t, 3)).Config(config)
	assert.ErrorContains(t, err, "which this node lacks")
}

// A place that is a secret for one broker and plain for another would be sealed
// for both, or be misread.
func TestBrokersAgreeOnWhatIsSecret(t *testing.T) {
	var visit func(path string, at *outline)
	visit = func(path string, at *outline) {
		if at == nil {
			return
		}
		assert.False(t, at.secret() && bits.OnesCount(at.kinds) > 1, path)
		visit(path+"[]", at.item)
		for name, field := range at.fields {
			visit(setting.Join(path, name), field)
		}
	}
	visit("", configOutline())
}
