// A throwaway TLS certificate for a server on loopback.
#pragma once

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <filesystem>
#include <memory>
#include <stdexcept>

namespace shears {

// Writes a new key, and a certificate for 127.0.0.1 that it signs, to one PEM file.
inline void write_loopback_certificate(const std::filesystem::path& path) {
  const std::shared_ptr<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"),
                                      EVP_PKEY_free);
  const std::shared_ptr<X509_EXTENSION> address(
      X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, "IP:127.0.0.1"),
      X509_EXTENSION_free);
  const std::shared_ptr<X509> owner(X509_new(), X509_free);
  X509* certificate = owner.get();
  X509_set_version(certificate, X509_VERSION_3);
  X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
  X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>("mock hub"), -1, -1, 0);
  X509_set_issuer_name(certificate, X509_get_subject_name(certificate));
  X509_add_ext(certificate, address.get(), -1);
  X509_set_pubkey(certificate, key.get());

  const std::shared_ptr<BIO> file(BIO_new_file(path.c_str(), "w"), BIO_free);
  if (X509_sign(certificate, key.get(), nullptr) == 0 ||
      PEM_write_bio_X509(file.get(), certificate) == 0 ||
      PEM_write_bio_PrivateKey(file.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) == 0) {
    throw std::runtime_error("cannot make a certificate in " + path.string());
  }
}

}  // namespace shears
