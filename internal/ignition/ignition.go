package ignition

import (
	"github.com/clarketm/json"
	"github.com/coreos/ignition/v2/config/v3_6/types"
)

// AppendIgnition appends the config as one line of Ignition JSON, in the oldest spec that can hold it.
func (c *Config) AppendIgnition(out []byte) []byte {
	config := c.Ignition()
	config.Ignition.Version = c.spec().Ignition
	return append(append(out, marshal(config)...), '\n')
}

// Ignition returns the entries as one config, without a version. It shares their values: do not change them.
func (c *Config) Ignition() (config types.Config) {
	for _, e := range c.Entries {
		e.section.join(&config, &e.config)
	}
	return config
}

// marshal uses the same fork of encoding/json as Butane. It leaves empty structs out, as Ignition expects.
func marshal(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // Ignition's types hold only strings, numbers, booleans and lists
	}
	return data
}
