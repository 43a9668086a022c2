package setting_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/internal/setting"
)

func TestPasswordsThatAParserMisreadsAreHidden(t *testing.T) {
	for written, shown := range map[setting.URL]string{
		"redis://:57#word@host":                                           "redis://:********@host",
		"redis://:57/word@host/0":                                         "redis://:********@host/0",
		"nats://to/ken@host":                                              "nats://********@host",
		"amqp://app:p@ss/word@host":                                       "amqp://app:********@host",
		"https://app:?word@host/in":                                       "https://app:********@host/in",
		"https://app:57/word@host/in":                                     "https://app:********@host/in",
		"https://app:pw@host?token=a@b":                                   "https://app:********@********",
		"cache:6380,password=a@b,ssl=True":                                "********",
		"redis://cache:6380,password=word":                                "********",
		"Endpoint=sb://bus/;SharedAccessKeyName=app;SharedAccessKey=word": "********",
		"amqp://app:a;key=b@host":                                         "amqp://app:********@host",
		"https://host/in;key=7":                                           "https://host/in;key=7",
		"http://127.0.0.1:80/users/a@b":                                   "http://127.0.0.1:80/users/a@b",
		"https://crm.example.com/to/a@b":                                  "https://crm.example.com/to/a@b",
	} {
		assert.Equal(t, shown, written.String())
	}
	_, err := setting.URL("https://app:57#word@host").ParseHTTP()
	assert.ErrorContains(t, err, "percent-encode")
}

func TestNoUnescapedPasswordShows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 20_000 {
		password := ""
		for range 1 + random.IntN(5) {
			password += pick("57", "ZZ", "ZZ.ZZ", "/", "?", "#", "@", ":", "%", "=", "&", " ", "[")
		}
		address := setting.URL(pick("redis://", "amqps://", "https://", "") + pick("", "app", "a.b") + ":" + password + "@host" + pick("", ":9", "/in", "/in?v=1"))
		for _, shown := range []string{address.String(), address.SchemeAndHost()} {
			require.NotRegexp(t, "57|ZZ", shown, "of %s", string(address))
		}
		require.Equal(t, address.String(), setting.URL(address.String()).String(), "a mask that is sent back must match")
	}
}

func TestScrubberHidesPathsAndSparesWords(t *testing.T) {
	var scrubber setting.Scrubber
	scrubber.AddURL("https://chat.example.com/services/T0123456789/a%20token-XYZ?team=9876543210")
	scrubber.AddSecret("Bearer abcdefgh")
	scrubber.AddSecret("1")
	for text, want := range map[string]string{
		`Post "https://chat.example.com/services/T0123456789/a%20token-XYZ?team=9876543210": EOF`: `Post "https://chat.example.com********": EOF`,
		"no hook a token-XYZ in T0123456789 of 9876543210":                                        "no hook ******** in ******** of ********",
		"1 of the services refuses abcdefgh":                                                      "1 of the services refuses ********",
	} {
		assert.Equal(t, want, scrubber.Scrub(text))
	}
}
