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

// start starts a contender, and returns the process to measure. If that is to
// be profiled, profile does so.
func (trial *trial) start(t servers.T, contender, handlerURL string, readers []subscription) (process *servers.Process, profile func(round int)) {
	post := fleet.Object{"url": handlerURL}
	maps.Copy(post, trial.scenario.http)
	switch contender {
	case "bento":
		return trial.startBento(t, handlerURL, readers), nil
	case "bare":
		return trial.startBare(t, handlerURL, readers), nil
	case "before":
		process, _ = trial.startSubfleet(t, trial.Before, post, readers)
		return process, nil
	case "plain":
		process, _ = trial.startSubfleet(t, trial.Subfleet, fleet.Object{"url": handlerURL}, readers)
		return process, nil
	}
	return trial.startSubfleet(t, trial.Subfleet, post, readers)
}

func (trial *trial) startBare(t servers.T, handlerURL string, readers []subscription) *servers.Process {
	job, err := json.Marshal(bareJob{
		Factory: trial.factory, URL: trial.broker.URLWithCredentials(), Addr: trial.broker.Addr, Subscriptions: readers,
		HandlerURL: handlerURL, Batch: trial.scenario.batch, Size: trial.Size, KeyedCallers: trial.scenario.concurrency,
	})
	check(t, err)
	path := filepath.Join(servers.Dir(t, "bare"), "job.json")
	check(t, os.WriteFile(path, job, 0o600))
	return servers.Run(t, servers.Command{Path: trial.bare, Env: []string{bareJobVariable + "=" + path, "GOGC=400"}})
}

// startSubfleet sets only what the scenario is about, and the key where the broker has none.
func (trial *trial) startSubfleet(t servers.T, binary string, post fleet.Object, readers []subscription) (*servers.Process, func(int)) {
	delivery := fleet.Object{}
	if trial.scenario.batch > 1 {
		delivery["batch"] = fleet.Object{"maxMessages": trial.scenario.batch}
	}
	if trial.scenario.concurrency > 0 {
		delivery["concurrency"] = trial.scenario.concurrency
	}
	check(t, json.Unmarshal([]byte(trial.Delivery), &delivery))

	env := []string{"SUBFLEET_DATABASE_URL=" + servers.Database(t), "SUBFLEET_ENCRYPTION_KEY=" + fleet.EncryptionKey}
	address := fmt.Sprint("127.0.0.1:", servers.FreePort(t))
	servers.Run(t, servers.Command{Path: binary, Args: []string{"api", "--no-auth", "--listen", address}, Env: env})
	servers.AwaitPort(t, address)
	client := fleet.NewClient(t, "http://"+address)
	for _, reader := range readers {
		if trial.factory == "mqtt5" || trial.factory == "mqtt3" {
			reader.source.Topic["clientId"] = reader.Name
		}
		config := reader.source.Config("", delivery)
		config["handler"] = fleet.Object{"http": post}
		client.Create(reader.Name, config)
	}

	health := fmt.Sprint("127.0.0.1:", servers.FreePort(t))
	worker := servers.Run(t, servers.Command{
		Path: binary, Args: []string{"worker", "--listen", health, fmt.Sprint("--profiling=", trial.Profile != "")}, Env: env,
	})
	if trial.Profile == "" {
		return worker, nil
	}
	return worker, func(round int) {
		response, err := http.Get(fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%d", health, trial.ProfileSeconds))
		check(t, err)
		defer response.Body.Close()
		profile, err := io.ReadAll(response.Body)
		check(t, err)
		check(t, os.MkdirAll(trial.Profile, 0o755))
		name := fmt.Sprintf("%s-%s-%d.prof", trial.scenario.name, trial.factory, round+1)
		check(t, os.WriteFile(filepath.Join(trial.Profile, name), profile, 0o644))
	}
}
