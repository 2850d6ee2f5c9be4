package rpmdb

import (
	"cmp"
	"database/sql"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/imgforge/imgforge/layers/internal/rpm/header"
)

// Added is a package to record as installed.
type Added struct {
	Header *header.Header
	// Place says where a packaged path is in the image, or that it was left
	// out. Nil means that every file is where the package has it.
	Place func(path string) (where string, present bool)
	// ModTime, unless zero, is the time that all its files have in the image.
	ModTime time.Time
}

// Write makes dst a copy of the rpmdb at base, or an empty one if base is "",
// with more packages. The same base and packages, in any order, give the same bytes.
func Write(dst, base string, added []Added) error {
	headers, err := installedHeaders(added)
	if err != nil {
		return err
	}
	slices.SortStableFunc(headers, func(a, b *header.Header) int {
		return cmp.Compare(a.String(header.Name), b.String(header.Name))
	})
	temp, err := os.CreateTemp(filepath.Dir(dst), ".rpmdb-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if err := errors.Join(copyFrom(temp, base), temp.Chmod(0o644), temp.Close()); err != nil {
		return err
	}
	if err := extend(temp.Name(), headers); err != nil {
		return classify(err)
	}
	return os.Rename(temp.Name(), dst)
}

func copyFrom(dst *os.File, path string) error {
	if path == "" {
		return nil
	}
	src, err := os.Open(path)
	if err != nil {
		return err
	}
	defer src.Close()
	_, err = io.Copy(dst, src)
	return err
}

// extend adds the packages to the database at path. It turns off the write-ahead log, because
// rpm could not open a database with such a log on a read-only /usr.
func extend(path string, headers []*header.Header) (err error) {
	db, err := open(path, "_pragma=synchronous(OFF)&_pragma=journal_mode(MEMORY)")
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, db.Close()) }()
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback()
	tables, err := indexTables(tx)
	if err != nil {
		return err
	}
	for _, h := range headers {
		if err := insert(tx, tables, h); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// indexTables returns the indexes that the database has. An empty database is first given all of them. An index
// that an existing database lacks is not created, because rpm builds a missing index itself, for all packages.
func indexTables(tx *sql.Tx) ([]index, error) {
	var tables int
	if err := tx.QueryRow("SELECT count(*) FROM sqlite_master").Scan(&tables); err != nil {
		return nil, err
	}
	if tables == 0 {
		_, err := tx.Exec(schema())
		return indexes, err
	}
	var present []index
	for _, ix := range indexes {
		if err := tx.QueryRow("SELECT count(*) FROM sqlite_master WHERE name = ?", ix.table).Scan(&tables); err != nil {
			return nil, err
		}
		if tables > 0 {
			present = append(present, ix)
		}
	}
	return present, nil
}

func insert(tx *sql.Tx, tables []index, h *header.Header) error {
	var number int64
	if err := tx.QueryRow("INSERT INTO Packages (blob) VALUES (?) RETURNING hnum", h.Blob()).Scan(&number); err != nil {
		return err
	}
	for _, ix := range tables {
		for _, k := range ix.keys(h) {
			var value any = k.value
			if ix.binary {
				value = []byte(k.value)
			}
			if _, err := tx.Exec("INSERT INTO '"+ix.table+"' VALUES (?, ?, ?)", value, number, k.position); err != nil {
				return err
			}
		}
	}
	return nil
}
