package render_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/imgforge/imgforge/render"
)

// An empty folder is a project with one master.
func ExampleProject() {
	dir, err := os.MkdirTemp("", "project")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	result, err := render.Project(context.Background(), dir, render.Options{Role: "master"})
	if err != nil {
		log.Fatal(err)
	}
	for _, node := range result.Nodes {
		var config struct{ Ignition struct{ Version string } }
		if err := json.Unmarshal(node.Ignition, &config); err != nil {
			log.Fatal(err)
		}
		fmt.Println(node.Name, config.Ignition.Version)
	}
	// Output: master 3.4.0
}
