import { ApplyPayment, CartsService, type Order, OrdersService } from '@app/shop';
import { Body, Controller, Get, NotFoundException, Param, ParseIntPipe, Post, Put } from '@nestjs/common';
import { type DispatchOutcome, Queuety } from 'queuety';
import { toEmail, toEventId, toOrderId, toQuantity, toSku, toSkus } from './fields.js';

@Controller()
export class ShopController {
  constructor(
    private readonly orders: OrdersService,
    private readonly carts: CartsService,
    private readonly queuety: Queuety,
  ) {}

  @Post('orders')
  placeOrder(@Body() { email, sku, quantity }: Record<string, unknown> = {}): Promise<Order> {
    return this.orders.place({ email: toEmail(email), sku: toSku(sku), quantity: toQuantity(quantity) });
  }

  @Get('orders/:id')
  async orderStatus(@Param('id', ParseIntPipe) id: number): Promise<Pick<Order, 'id' | 'status'>> {
    const order = await this.orders.find(id);
    if (!order) throw new NotFoundException(`There is no order ${id}.`);
    return { id, status: order.status };
  }

  @Put('cart')
  async changeCart(@Body() { email, skus }: Record<string, unknown> = {}): Promise<{ reminderId: number }> {
    return { reminderId: await this.carts.change(toEmail(email), toSkus(skus)) };
  }

  /** The payment service may deliver one event many times, for days. A real shop would check its signature first. */
  @Post('webhooks/payments')
  receivePayment(@Body() { id, orderId }: Record<string, unknown> = {}): Promise<DispatchOutcome> {
    return this.queuety
      .dispatch(ApplyPayment, { orderId: toOrderId(orderId) })
      .unique(toEventId(id), { for: '30d' })
      .outcome();
  }
}
