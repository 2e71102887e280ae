#include "flotilla/pserver/net/auth/token_check.h"

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

TEST(TokenCheck, AProofHoldsForOneSenderOnOneLink) {
  const Credentials credentials{.token = "secret"};
  TokenCheck server(credentials);
  TokenCheck caller(credentials);
  const Message hello = caller.hello(server.challenge().envelope.challenge());
  EXPECT_EQ(server.reason_to_refuse(hello), std::nullopt);
  EXPECT_TRUE(caller.server_has_token(server.welcome().envelope.welcome()));

  proto::Welcome echo;
  echo.set_proof(hello.envelope.hello().proof());
  EXPECT_FALSE(caller.server_has_token(echo));

  TokenCheck other_link(credentials);
  EXPECT_EQ(other_link.reason_to_refuse(hello), "it did not wait for the challenge");
  other_link.challenge();
  EXPECT_THAT(other_link.reason_to_refuse(hello).value_or(""), HasSubstr("its token is wrong"));
}

}  // namespace
}  // namespace flotilla
