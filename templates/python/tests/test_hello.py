import unittest

from modhost.testing import Network, Refused


class HelloTest(unittest.TestCase):
    def test_greets_and_counts_across_a_restart(self):
        with Network(config={"greeting": "Hi"}) as network:
            agent = network.agent("visitor")

            reply = agent.send("greeter.hello", {"name": "world"})
            self.assertEqual(reply, {"text": "Hi, world!", "visits": 1})
            self.assertEqual(network.emitted("greeter.greeted")[0].payload, reply)

            with self.assertRaisesRegex(Refused, "must not be empty"):
                agent.send("greeter.hello", {"name": ""})

            network.restart()
            network.agent("latecomer").send("greeter.hello", {"name": "again"})
            self.assertEqual(network.state()["self.visits"], {"visitor": 1, "latecomer": 1})
