package lab

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// The test program runs three times, and this variable says in which part.
//
//   - The first process is the one that `go test` started. It only waits.
//   - The janitor has a session of its own. It makes the lab's cgroup, and removes it
//     when the tests end or the first process dies.
//   - The tests run in new network, mount and PID namespaces, with their files in
//     memory. The kernel removes all of that with their last process.
const (
	partVariable   = "IMGFORGE_LAB_PART"
	cgroupVariable = "IMGFORGE_LAB_CGROUP"
	cgroupPrefix   = "imgforge-lab-"
)

// Main runs tests in a sandbox with no way out, and returns their exit status. Call it from TestMain.
func Main(tests func() int) int {
	var err error
	switch os.Getenv(partVariable) {
	case "":
		err = runJanitor()
	case "janitor":
		err = runSandbox()
	default:
		err = furnishSandbox()
		if err == nil {
			return tests()
		}
	}
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		return max(exit.ExitCode(), 1)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		return 1
	}
	return 0
}

func self(part string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), partVariable+"="+part)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

func runJanitor() error {
	if os.Geteuid() != 0 {
		return errors.New("the lab needs root, for namespaces, cgroups and loop devices")
	}
	janitor := self("janitor")
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// The kernel closes this pipe however this process ends.
	pipe, err := janitor.StdinPipe()
	if err != nil {
		return err
	}
	defer pipe.Close()
	return janitor.Run()
}

func runSandbox() error {
	parent, err := ownCgroup()
	if err != nil {
		return err
	}
	if err := sweepCgroups(parent); err != nil {
		return err
	}
	cgroup := filepath.Join(parent, cgroupPrefix+strconv.Itoa(os.Getpid()))
	if err := os.Mkdir(cgroup, 0o755); err != nil {
		return err
	}
	tests := self("tests")
	tests.Env = append(tests.Env, cgroupVariable+"="+cgroup)
	tests.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS,
	}
	// Pdeathsig does not work across PID namespaces, so the tests watch a pipe too.
	pipe, err := tests.StdinPipe()
	if err == nil {
		go func() {
			io.Copy(io.Discard, os.Stdin)
			pipe.Close()
		}()
		err = tests.Run()
	}
	return errors.Join(err, removeCgroup(cgroup))
}

// furnishSandbox gives the tests their own /proc and /run, a folder in memory, and the lab's network.
func furnishSandbox() error {
	go func(pipe *os.File) {
		io.Copy(io.Discard, pipe)
		os.Exit(1) // as the first process of its namespace, it takes all the others with it
	}(os.Stdin)
	var err error
	os.Stdin, err = os.Open(os.DevNull) // as `go test` has it
	err = errors.Join(err,
		syscall.Mount("proc", "/proc", "proc", 0, ""),
		syscall.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755,size=80%"),
		os.Mkdir("/run/lab", 0o700),
		os.Setenv("TMPDIR", "/run/lab"),
	)
	if err != nil {
		return err
	}
	return makeNetwork()
}

// ownCgroup returns this process's folder in the unified hierarchy, which hosts with cgroup v1 have too.
func ownCgroup() (string, error) {
	mounts, err := output(exec.Command("findmnt", "--noheadings", "--first-only", "--types=cgroup2", "--output=TARGET"))
	if err != nil {
		return "", fmt.Errorf("find the cgroup2 file system: %w", err)
	}
	groups, err := os.ReadFile("/proc/self/cgroup")
	_, own, _ := strings.Cut(string(groups), "0::")
	return filepath.Join(mounts, strings.TrimSpace(own)), err
}

// sweepCgroups removes the empty cgroups of labs whose janitors were killed too.
func sweepCgroups(parent string) error {
	folders, err := filepath.Glob(filepath.Join(parent, cgroupPrefix+"*"))
	for _, folder := range folders {
		_, janitor := os.Stat("/proc/" + strings.TrimPrefix(filepath.Base(folder), cgroupPrefix))
		if errors.Is(janitor, fs.ErrNotExist) && !populated(folder) {
			err = errors.Join(err, removeCgroup(folder))
		}
	}
	return err
}

func populated(cgroup string) bool {
	events, _ := os.ReadFile(filepath.Join(cgroup, "cgroup.events")) // a cgroup that is gone has no processes
	return strings.Contains(string(events), "populated 1")
}

// removeCgroup kills every process in a cgroup and below it, and removes the folders.
func removeCgroup(cgroup string) error {
	if err := os.WriteFile(filepath.Join(cgroup, "cgroup.kill"), []byte("1"), 0); err != nil {
		return err
	}
	for populated(cgroup) {
		time.Sleep(20 * time.Millisecond)
	}
	var folders []string
	err := filepath.WalkDir(cgroup, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			folders = append(folders, path)
		}
		return err
	})
	for _, folder := range slices.Backward(folders) {
		err = errors.Join(err, os.Remove(folder))
	}
	return err
}
