package rpm

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/internal/rpm/header"
)

// Trust says which packages Open accepts. The zero value accepts none.
type Trust struct {
	Keys          Keyring
	AllowUnsigned bool // also accept a package that none of Keys has signed
}

// Archive is a package file whose header has been verified. Its methods may be
// called concurrently.
type Archive struct {
	Package *Package
	Header  *header.Header // with the digests and signatures, as rpm would install it
	Files   []File         // in the header's order
	Signer  string         // the fingerprint of the key; empty if no trusted key signed it

	path, name    string
	payloadOffset int64
	payloadDigest Checksum // empty before RPM 4.14
}

const (
	leadSize  = 96
	leadMagic = "\xed\xab\xee\xdb"

	// These limits stop decompression bombs. A package may unpack to freeUnpacked bytes, and
	// beyond that to maxRatio times its own size, up to maxUnpacked.
	freeUnpacked = 256 << 20
	maxRatio     = 200
	maxUnpacked  = 64 << 30
)

// Open reads and verifies the headers of the package at path. It leaves the
// payload to Verify and Walk. name is for messages.
func Open(path, name string, trust Trust) (*Archive, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	a := &Archive{path: path, name: name}
	signatures, main, err := readHeaders(file)
	if err != nil {
		return nil, a.fault(err)
	}
	if a.payloadOffset, err = file.Seek(0, io.SeekCurrent); err != nil {
		return nil, err
	}
	signed := append([]byte(header.Magic), main.Blob()...)
	if err := a.checkSignature(signatures, signed, trust); err != nil {
		return nil, err
	}
	if err := checkHeaderDigests(signatures, signed); err != nil {
		return nil, a.fault(err)
	}
	if err := a.describe(signatures, main); err != nil {
		return nil, a.fault(err)
	}
	if err := a.checkSize(info.Size()); err != nil {
		return nil, a.fault(err)
	}
	return a, nil
}

// fault reports err as a fault in the package, unless err is a failure of the file system.
func (a *Archive) fault(err error) error {
	if errors.As(err, new(*fs.PathError)) {
		return err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it ends early")
	}
	return diag.Errorf(diag.Pos{File: a.name}, "rpm", "bad package: %v", err).Err()
}

func readHeaders(r io.Reader) (signatures, main *header.Header, err error) {
	var lead [leadSize]byte
	if n, err := io.ReadFull(r, lead[:]); n >= len(leadMagic) && string(lead[:len(leadMagic)]) != leadMagic {
		return nil, nil, errors.New("it is not an RPM file")
	} else if err != nil {
		return nil, nil, err
	}
	if signatures, err = header.Read(r); err != nil {
		return nil, nil, err
	}
	if _, err := io.CopyN(io.Discard, r, int64(-len(signatures.Blob())&7)); err != nil {
		return nil, nil, err
	}
	main, err = header.Read(r)
	return signatures, main, err
}

// checkSignature checks the signatures of the header. They cover the payload too, because the
// header holds the payload's digests. RPM 6 keeps any number of signatures in the OpenPGP tag.
func (a *Archive) checkSignature(signatures *header.Header, signed []byte, trust Trust) error {
	var blobs [][]byte
	for _, text := range signatures.Strings(header.OpenPGP) {
		blob, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return signatureFault(a.name, fmt.Errorf("the signature cannot be read: %w", err))
		}
		blobs = append(blobs, blob)
	}
	for _, tag := range []header.Tag{header.RSASignature, header.DSASignature} {
		if blob := signatures.Bytes(tag); blob != nil {
			blobs = append(blobs, blob)
		}
	}
	if len(blobs) == 0 && !trust.AllowUnsigned {
		return diag.Errorf(diag.Pos{File: a.name}, "signature", "the package is not signed").Because(ErrSignature).
			WithHint("sign it with rpmsign, or give its repository `unsigned: true` in place of a key").Err()
	}
	signer, err := trust.Keys.verify(bytes.NewReader(signed), blobs...)
	if err != nil && !(trust.AllowUnsigned && errors.As(err, new(untrustedError))) {
		return signatureFault(a.name, err)
	}
	a.Signer = signer
	return nil
}

func checkHeaderDigests(signatures *header.Header, signed []byte) error {
	for tag, algorithm := range map[header.Tag]string{header.SHA1: "sha1", header.SHA256: "sha256", header.SHA3: "sha3-256"} {
		if signatures.Has(tag) && !(Checksum{algorithm, signatures.String(tag)}).Matches(signed) {
			return errors.New("the header does not match its digest")
		}
	}
	return nil
}

// describe checks the main header, and fills in the archive's description from it.
func (a *Archive) describe(signatures, main *header.Header) (err error) {
	if !main.Sealed() {
		return errors.New("the header is older than RPM 4, or has tags outside its sealed region")
	}
	if main.Has(header.SourcePackage) {
		return errors.New("it is a source package")
	}
	if format := main.String(header.PayloadFormat); format != "" && format != "cpio" {
		return fmt.Errorf("the payload has the format %q, not cpio", format)
	}
	if main.Has(header.PayloadDigest) {
		a.payloadDigest = Checksum{"sha256", main.String(header.PayloadDigest)}
		if main.Has(header.PayloadDigestAlgo) {
			a.payloadDigest.Type = hashNames[main.Int(header.PayloadDigestAlgo)]
		}
		if !a.payloadDigest.Valid() {
			return errors.New("the payload's digest is of no known kind")
		}
	}
	if a.Package, err = FromHeader(main); err != nil {
		return err
	}
	if a.Files, err = readFiles(main, a.Package.Files); err != nil {
		return err
	}
	a.Header, err = mergeSignatures(main, signatures)
	return err
}

// installedTags maps each tag of the signature header to the tag that rpm stores it under in an installed package's header.
var installedTags = map[header.Tag]header.Tag{
	header.LegacySize: header.SigSize, header.LegacyPGP: header.SigPGP, header.LegacyMD5: header.SigMD5,
	header.LegacyGPG: header.SigGPG, header.LegacyArchiveSize: header.ArchiveSize,
	header.DSASignature: header.DSASignature, header.RSASignature: header.RSASignature, header.OpenPGP: header.OpenPGP,
	header.SHA1: header.SHA1, header.SHA256: header.SHA256, header.SHA3: header.SHA3,
	header.LongSigSize: header.LongSigSize, header.LongArchiveSize: header.LongArchiveSize,
}

func mergeSignatures(main, signatures *header.Header) (*header.Header, error) {
	var entries []header.Entry
	for from, to := range installedTags {
		obsolete := from != to && main.Int(header.Format) >= 6
		if e, ok := signatures.Entry(from); ok && !obsolete && !main.Has(to) {
			e.Tag = to
			entries = append(entries, e)
		}
	}
	return main.Amend(entries...)
}

func (a *Archive) checkSize(packed int64) error {
	limit := min(max(freeUnpacked, packed*maxRatio), maxUnpacked)
	var total int64
	for i := range a.Files {
		if f := &a.Files[i]; f.hasContent() && f.HardLink == "" {
			total += f.Size
		}
	}
	if total > limit {
		return fmt.Errorf("its %d bytes would unpack to %d, more than the %d allowed: it looks like a decompression bomb",
			packed, total, limit)
	}
	return nil
}

// watchedReader remembers a failure of r, so that the failure can be told apart from one of the code that reads from it.
type watchedReader struct {
	r   io.Reader
	err error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.r.Read(p)
	if err != nil && err != io.EOF {
		w.err = err
	}
	return n, err
}
