package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

// contestant is a contender that is running.
type contestant struct {
	*servers.Process
	// profile is nil unless it is to be profiled.
	profile  func(round int)
	database *database
}

func (trial *trial) start(t servers.T, contender, handlerURL string, readers []subscription) contestant {
	post := fleet.Object{"url": handlerURL}
	if contender != "plain" || !trial.scenario.shaped {
		maps.Copy(post, trial.scenario.http)
	}
	switch contender {
	case "bento":
		return contestant{Process: trial.startBento(t, handlerURL, readers)}
	case "bare":
		return contestant{Process: trial.startBare(t, handlerURL, readers)}
	case "before":
		return trial.startSubfleet(t, trial.Before, post, readers, false)
	}
	return trial.startSubfleet(t, trial.Subfleet, post, readers, contender == "subfleet" && trial.Profile != "")
}

// trust is the variable that has a Go program accept the handler's certificate.
func trust(t servers.T) string { return "SSL_CERT_FILE=" + servers.TLS(t).CA.File }

func (trial *trial) startBare(t servers.T, handlerURL string, readers []subscription) *servers.Process {
	job, err := json.Marshal(bareJob{
		Factory: trial.factory, URL: trial.broker.URLWithCredentials(), Addr: trial.broker.Addr, Subscriptions: readers,
		HandlerURL: handlerURL, Batch: trial.scenario.batch, Size: trial.Size, KeyedCallers: trial.scenario.concurrency,
	})
	check(t, err)
	path := filepath.Join(servers.Dir(t, "bare"), "job.json")
	check(t, os.WriteFile(path, job, 0o600))
	return servers.Run(t, servers.Command{Path: trial.bare, Env: []string{bareJobVariable + "=" + path, "GOGC=400", trust(t)}})
}

// startSubfleet sets only what the scenario is about, and the key where the broker has none.
func (trial *trial) startSubfleet(t servers.T, binary string, post fleet.Object, readers []subscription, profiled bool) (running contestant) {
	delivery := fleet.Object{}
	if trial.scenario.batch > 1 {
		delivery["batch"] = fleet.Object{"maxMessages": trial.scenario.batch}
	}
	if trial.scenario.concurrency > 0 {
		delivery["concurrency"] = trial.scenario.concurrency
	}
	check(t, json.Unmarshal([]byte(trial.Delivery), &delivery))

	// The database is empty, so that each binary runs on its own schema.
	var databaseURL string
	if trial.scenario.fleet {
		running.database = startDatabase(t)
		databaseURL = running.database.url
	} else {
		databaseURL = servers.EmptyDatabase(t)
	}
	env := []string{"SUBFLEET_DATABASE_URL=" + databaseURL, "SUBFLEET_ENCRYPTION_KEY=" + fleet.EncryptionKey, trust(t)}
	address := fmt.Sprint("127.0.0.1:", servers.FreePort(t))
	servers.Run(t, servers.Command{Path: binary, Args: []string{"api", "--no-auth", "--listen", address}, Env: env})
	servers.AwaitPort(t, address)
	var subscribers []fleet.Object
	for _, reader := range readers {
		if trial.factory == "mqtt5" || trial.factory == "mqtt3" {
			reader.source.Topic["clientId"] = reader.Name
		}
		config := reader.source.Config("", delivery)
		config["handler"] = fleet.Object{"http": post}
		subscribers = append(subscribers, fleet.Object{"id": reader.Name, "config": config})
	}
	fleet.NewClient(t, "http://"+address).Do("POST import", fleet.Object{"subscribers": subscribers})

	health := fmt.Sprint("127.0.0.1:", servers.FreePort(t))
	running.Process = servers.Run(t, servers.Command{
		Path: binary, Args: []string{"worker", "--listen", health, fmt.Sprint("--profiling=", profiled)}, Env: env,
	})
	if !profiled {
		return running
	}
	running.profile = func(round int) {
		response, err := http.Get(fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%d", health, trial.ProfileSeconds))
		check(t, err)
		defer response.Body.Close()
		profile, err := io.ReadAll(response.Body)
		check(t, err)
		check(t, os.MkdirAll(trial.Profile, 0o755))
		name := fmt.Sprintf("%s-%s-%d.prof", trial.scenario.name, trial.factory, round+1)
		check(t, os.WriteFile(filepath.Join(trial.Profile, name), profile, 0o644))
	}
	return running
}
