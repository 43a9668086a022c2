package try

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/wire"
	"subfleet/test/traffic"
)

func TestWorkersRulesOnDestinationsDecideWhoIsAskedAndWhatADrainStops(t *testing.T) {
	s := newScene(t)
	stream := traffic.NewStream(t, "jetstream", traffic.Broker(t, "jetstream", false))
	ledger := traffic.NewLedger(t, 1)
	config := toJSON(t, stream.Config(ledger.URL, nil))
	s.Do("POST subscribers", `{"id": "orders", "config": `+config+`}`).Is(201)
	s.Await(`SELECT phase = 'running' FROM subscriber_states`)
	preview := func() wire.DrainPreview {
		return apitest.Decode[wire.DrainPreview](s.Do("POST workers/one/drain?dryRun=true").Is(200))
	}

	s.addWorker("denies", nil, []string{"127.0.0.0/8"})
	stranding := preview()
	if assert.Len(t, stranding.Stopping, 1) {
		require.Len(t, stranding.Stopping[0].Missing, 1)
		assert.Contains(t, stranding.Stopping[0].Missing[0], "on denies, 127.0.0.1, the host of brokerConfig.brokerConnection.urls, is refused by")
	}

	s.addWorker("allows", []string{"127.0.0.0/8"}, nil)
	assert.Equal(t, []string{"orders"}, preview().Moving)
	s.Do("POST workers/one/drain?plan=" + stranding.Plan).Fails(412)
	s.Do("POST workers/one/drain?plan=" + preview().Plan).Is(204)

	ledger.MustSend(stream, 1)
	// Workers are chosen at random, so one round could be luck.
	for range 12 {
		assert.Len(t, s.try(config, `"peek": {"position": "earliest", "limit": 1}`).Results, 1)
		found := apitest.Decode[wire.Whereabouts](s.Do("GET subscribers/orders/messages?id=" + stream.Name + ":99:1").Is(200))
		assert.NotContains(t, found.Detail, "may not connect")
	}
}
