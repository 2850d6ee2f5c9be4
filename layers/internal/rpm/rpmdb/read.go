// Package rpmdb reads and extends rpm's database of installed packages, in its
// SQLite form.
package rpmdb

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/header"
)

// Read returns the packages in the rpmdb.sqlite at path, sorted, without the gpg-pubkey
// entries. It writes nothing, not even SQLite's files beside the database.
func Read(path string) ([]*rpm.Package, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	db, err := open(path, "mode=ro&immutable=1")
	if err != nil {
		return nil, err
	}
	defer db.Close()
	packages, err := readPackages(db)
	if err != nil {
		return nil, classify(err)
	}
	slices.SortFunc(packages, func(a, b *rpm.Package) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.EVR.Compare(b.EVR), cmp.Compare(a.Arch, b.Arch))
	})
	return packages, nil
}

func readPackages(db *sql.DB) ([]*rpm.Package, error) {
	rows, err := db.Query("SELECT hnum, blob FROM Packages ORDER BY hnum")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var packages []*rpm.Package
	for rows.Next() {
		var number int64
		var blob []byte
		if err := rows.Scan(&number, &blob); err != nil {
			return nil, damaged(err)
		}
		p, err := parsePackage(blob)
		if err != nil {
			return nil, damaged(fmt.Errorf("package %d: %w", number, err))
		}
		if p.Name != "gpg-pubkey" {
			packages = append(packages, p)
		}
	}
	return packages, rows.Err()
}

func parsePackage(blob []byte) (*rpm.Package, error) {
	h, err := header.Parse(blob)
	if err != nil {
		return nil, err
	}
	return rpm.FromHeader(h)
}

func open(path, query string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: query}).String())
}

// classify blames the base image if the file is not a valid rpmdb. It returns any other error as a failure of the machine.
func classify(err error) error {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		switch e.Code() & 0xff {
		case sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
			return damaged(err)
		}
		return fmt.Errorf("rpmdb: %w", err)
	}
	return err
}

func damaged(err error) error {
	return diag.Errorf(diag.Pos{}, "bad-base", "the base image's rpmdb.sqlite cannot be read: %v", err).Err()
}
