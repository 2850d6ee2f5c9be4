// Package acceptance has only tests, of promises that span the whole program:
// stored formats open for good, an encrypted project lives in git, and a release works.
package acceptance
